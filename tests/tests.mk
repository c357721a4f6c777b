# The simulated driver, the test programs, and the targets that run them.

T := $(BUILD)/tests
SIM := $(T)/sim/libcuda.so.1
SIM_SOURCES := $(wildcard tests/sim/*.c)
SUPPORT := $(call objects,tests/support/gpu.c)
programs = $(patsubst tests/%.c,$(T)/%,$(wildcard $(1)))
CONTRACT_TESTS := $(call programs,tests/contract/*.c)

# No run path to the simulated driver: LD_LIBRARY_PATH chooses between it and the real one.
CMOCKA := -L$(UNPACKED_LIBS) -Wl,-rpath,$(abspath $(UNPACKED_LIBS)) -lcmocka
DRIVER_LIBS := $(SIM) -ldl

$(BUILD)/obj/tests/%.o: OWN_FLAGS = -Itests -DSIM_VERSION=13000
$(call objects,$(wildcard tests/contract/*.c tests/unit/*.c tests/e2e/suites/*.c)): | $(DEPS)/test.done

$(DEPS)/test.done: | $(DEPS)/build.done
	@scripts/deps.sh test $(DEPS) && touch $@

LINK_DRIVER = $(LINK) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic -o $@ $(filter %.o,$^)

$(SIM): $(call objects,$(SIM_SOURCES))
	@mkdir -p $(@D)
	$(call step,LD,$@) $(LINK_DRIVER)

$(BUILD)/obj/tests/sim/device-418.o: tests/sim/device.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,CC,$@) $(COMPILE) -USIM_VERSION -DSIM_VERSION=10010 -c -o $@ $<

$(T)/sim-418/libcuda.so.1: $(call objects,$(subst device.c,device-418.c,$(SIM_SOURCES))) \
		tests/sim/driver-418.map
	@mkdir -p $(@D)
	$(call step,LD,$@) $(LINK_DRIVER) -Wl,--version-script=tests/sim/driver-418.map

$(CONTRACT_TESTS): $(T)/%: $(BUILD)/obj/tests/%.o $(SUPPORT) $(SIM)
	@mkdir -p $(@D)
	$(call step,LD,$@) $(LINK) -o $@ $(filter %.o,$^) $(DRIVER_LIBS) $(CMOCKA)

contract: $(CONTRACT_TESTS) $(T)/sim-418/libcuda.so.1
LINKED := $(call programs,tests/bench/*.c tests/e2e/programs/stress.c)
$(LINKED): $(T)/%: $(BUILD)/obj/tests/%.o $(SUPPORT) $(SIM)
	@mkdir -p $(@D)
	$(call step,LD,$@) $(LINK) -o $@ $(filter %.o,$^) $(DRIVER_LIBS)
contract: $(LINKED)
