# The simulated driver, the test programs, and the targets that run them.

T := $(BUILD)/tests
SIM := $(T)/sim/libcuda.so.1
SIM_SOURCES := $(wildcard tests/sim/*.c)
SUPPORT := $(call objects,tests/support/gpu.c)
PROGRAMS := $(T)/e2e/programs
PLUGINS := $(T)/e2e/plugins
RANDOM := $(T)/e2e/random
programs = $(patsubst tests/%.c,$(T)/%,$(wildcard $(1)))

UNIT_TESTS := $(call programs,tests/unit/*/*.c)
DRIVER_TESTS := $(call programs,tests/contract/*.c tests/e2e/suites/*.c)
BENCHMARKS := $(call programs,tests/bench/*.c) $(T)/bench/recording.so $(T)/bench/costs.so
EMPTY_PRELOAD := $(T)/bench/empty.so
DEMO := $(SIM) $(PROGRAMS)/import $(PROGRAMS)/realm_way $(PLUGINS)/taichi_way.so \
	$(PLUGINS)/pycuda_way.so
FOR_ANY_DRIVER := $(DEMO) $(DRIVER_TESTS) $(PROGRAMS)/steps $(PROGRAMS)/stress \
	$(PROGRAMS)/guest $(PLUGINS)/waiting.so $(PLUGINS)/leaving.so $(PROGRAMS)/fit $(PLUGINS)/slow_calls.so \
	$(PROGRAMS)/reclaim $(PROGRAMS)/spill $(PROGRAMS)/launches $(PROGRAMS)/polls $(PLUGINS)/held_reader.so
LIBCUDA_PROGRAMS := $(T)/stub/libcuda.so.1 $(T)/other/libcuda.so.1 $(T)/layer/libcuda.so.1 \
	$(PROGRAMS)/loads $(PLUGINS)/needs-plugin.so \
	$(PROGRAMS)/loads-linked $(addprefix $(PLUGINS)/,next_driver.so joining.so needs-short-name.so)
HOOK_PROGRAMS := $(T)/sim-418/libcuda.so.1 $(T)/forwarder/libcuda.so.1 \
	$(T)/sim/libnvidia-ml.so.1 \
	$(PROGRAMS)/lookups $(LIBCUDA_PROGRAMS) \
	$(addprefix $(PLUGINS)/,linked.so linked-relro.so quota.so lookup_hook.so early.so lazy_wrapper.so \
		remote_folder.so denied_file.so)
STACK_PROGRAMS := $(PROGRAMS)/callers $(addprefix $(PLUGINS)/,synchronizing.so launching.so false_python.so)
FOR_SIMULATED_DRIVER := $(STACK_PROGRAMS) $(PLUGINS)/allocating.so $(PROGRAMS)/leak $(PLUGINS)/changing_repairs.so \
	$(PLUGINS)/slow_threads.so $(PLUGINS)/refused_thread.so \
	$(UNIT_TESTS) $(HOOK_PROGRAMS) $(PROGRAMS)/runtime-static \
	$(PROGRAMS)/runtime-shared $(RANDOM)/random $(T)/traits/libcuda.so.1

SHARING := $(T)/e2e/sharing/sharing
FOR_ANY_DRIVER += $(SHARING)

GL_SUITES := $(addprefix $(T)/gl/,buffers images layers ordering state)
GL_PROGRAMS := $(GL_SUITES) $(addprefix $(T)/gl/,scenes frames window.so)

.PHONY: demo test test-dist hook-programs test-gpu fuzz run-fuzzers bench test-programs gl-programs
RUN_TESTS = PATH="$$PATH:$(abspath $(DEPS)/root/usr/bin)" tests/run.sh $(BUILD)

demo: all $(DEMO)
	@tests/demo.sh $(BUILD)

test-programs: all $(FOR_ANY_DRIVER) $(FOR_SIMULATED_DRIVER) $(BENCHMARKS) $(EMPTY_PRELOAD) gl-programs

test: test-programs
	@$(RUN_TESTS) simulated $(SANITIZE)

# What the hook and repair tests need, and no more: this also builds for another glibc or processor.
hook-programs: all $(DEMO) $(PROGRAMS)/steps $(PROGRAMS)/stress $(PROGRAMS)/fit $(HOOK_PROGRAMS)

test-dist: hook-programs dist $(PLUGINS)/allocating.so $(STACK_PROGRAMS) $(T)/dist/embedding
	@scripts/deps.sh test-dist $(DEPS)
	@+$(RUN_TESTS) dist

test-gpu: all $(FOR_ANY_DRIVER) gl-programs
	@$(RUN_TESTS) real

FUZZERS := $(call programs,tests/fuzz/*.c)
fuzz:
	@scripts/deps.sh fuzz $(DEPS)
	@$(MAKE) --no-print-directory -s run-fuzzers CC=clang BUILD=build/fuzz SANITIZE=fuzzer-no-link,address,undefined

run-fuzzers: $(FUZZERS)
	@tests/fuzz/run.sh $(BUILD)

$(FUZZERS): $(COMMON_OBJECTS)
$(T)/fuzz/trace: $(filter-out %/main.o,$(CLI_OBJECTS))
$(FUZZERS): private LIBS = -fsanitize=fuzzer $(JANSSON) $(LIBARCHIVE)

bench: all $(PROGRAMS)/steps $(BENCHMARKS) $(EMPTY_PRELOAD) gl-programs
	@tests/bench/run.sh $(BUILD)

# Only once the set-up has run is it known whether there are GL headers.
gl-programs: $(DEPS)/test.done $(SUPPORT) $(SIM)
	@if echo '#include <GL/glx.h>' | $(CC) -include EGL/egl.h -E - >/dev/null 2>&1; then \
		$(MAKE) --no-print-directory -s $(GL_PROGRAMS); fi

$(DEPS)/test.done: | $(DEPS)/build.done
	@scripts/deps.sh test $(DEPS) && touch $@

$(BUILD)/obj/tests/%.o: OWN_FLAGS = -Itests -DSIM_VERSION=13000
# A sanitizer calls dlsym before it can run instrumented code.
$(BUILD)/obj/tests/e2e/plugins/lookup_hook.o: OWN_FLAGS = -fno-sanitize=all
$(patsubst $(T)/%,$(BUILD)/obj/tests/%.o,$(UNIT_TESTS) $(DRIVER_TESTS)): | $(DEPS)/test.done

# A program has no run path to the simulated driver: LD_LIBRARY_PATH chooses it or the real one.
# Lazy binding lets a program that names newer functions start on driver 418.
link_test = @mkdir -p $(@D); $(if $(V),set -x;,printf '  %-4s %s\n' LD $@;) \
	$(LINK) $(TEST_LDFLAGS) -Wl,-z,lazy $(1) -o $@ $(filter %.o %/libcuda.so.1,$^) $(LIBS) -ldl -lrt
AS_DRIVER := -shared -Wl,-soname,libcuda.so.1,-Bsymbolic
CMOCKA := -L$(UNPACKED_LIBS) -Wl,-rpath,$(abspath $(UNPACKED_LIBS)) -lcmocka
CUDA_LIBS = $(firstword $(wildcard $(DEPS)/cuda/lib64 $(DEPS)/cuda/lib))

$(T)/%: $(BUILD)/obj/tests/%.o
	$(call link_test)

$(T)/%.so: $(BUILD)/obj/tests/%.o
	$(call link_test,-shared)

$(UNIT_TESTS) $(T)/e2e/suites/kills: $(COMMON_OBJECTS)
$(UNIT_TESTS): private LIBS = $(CMOCKA) $(JANSSON)
$(T)/unit/cli/ring_copy: $(call objects,cli/traces/ring_copy.c)
$(T)/unit/cli/ring_copy: private LIBS = $(CMOCKA) -Wl,--wrap=chunk_copy
$(DRIVER_TESTS): private LIBS = $(CMOCKA)
$(DRIVER_TESTS) $(BENCHMARKS) $(PROGRAMS)/steps $(PROGRAMS)/stress $(PLUGINS)/pycuda_way.so: \
	$(SUPPORT) $(SIM)
$(PROGRAMS)/callers $(PROGRAMS)/leak $(T)/dist/embedding: $(SUPPORT) $(SIM)
$(call objects,tests/e2e/programs/callers tests/e2e/programs/leak): OWN_FLAGS += -g
$(PROGRAMS)/callers $(PROGRAMS)/leak: private LIBS = -Wl,--build-id
$(PLUGINS)/synchronizing.so: private LIBS = -Wl,--build-id
$(PLUGINS)/synchronizing.so $(PLUGINS)/launching.so $(PLUGINS)/allocating.so: $(SIM)
$(PROGRAMS)/guest $(PROGRAMS)/fit $(PROGRAMS)/reclaim $(PROGRAMS)/spill: $(SUPPORT) $(SIM)
$(PROGRAMS)/launches $(PROGRAMS)/polls: $(SUPPORT) $(SIM)
$(PROGRAMS)/guest: private LIBS = -rdynamic
$(PROGRAMS)/steps: $(call objects,shim/util/units.c)
$(PROGRAMS)/import: private LIBS = -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../plugins'
$(PLUGINS)/linked.so $(PLUGINS)/early.so $(PLUGINS)/leaving.so $(RANDOM)/plugin.so: $(SIM)

# Bound at once, since the loader's resolver does not fit on the smallest stacks.
$(RANDOM)/random: private LIBS = -rdynamic -Wl,-z,now
$(RANDOM)/random: $(call objects,$(addprefix tests/e2e/random/,main calls steps endings)) \
		$(SUPPORT) $(SIM) | $(RANDOM)/plugin.so
	$(call link_test)

$(SHARING): $(call objects,$(wildcard tests/e2e/sharing/*.c) shim/fix/ipc/protocol.c shim/util/io.c) \
		$(SUPPORT) $(SIM)
	$(call link_test)

$(BUILD)/obj/tests/gl/%.o: private GL_HEADERS :=
$(filter-out %.so,$(GL_PROGRAMS)): $(call objects,tests/gl/window.c) $(SUPPORT) $(SIM)
$(GL_PROGRAMS): private LIBS = -lGL -lEGL -lX11 $(if $(filter $(GL_SUITES),$@),$(CMOCKA))

$(PROGRAMS)/runtime-static: private LIBS = $(CUDA_LIBS)/libcudart_static.a
$(PROGRAMS)/runtime-shared: private LIBS = $(firstword $(wildcard $(CUDA_LIBS)/libcudart.so.*)) \
	-Wl,-rpath,$(abspath $(CUDA_LIBS))
$(PROGRAMS)/runtime-static $(PROGRAMS)/runtime-shared: $(call objects,tests/e2e/programs/runtime.c)
	$(call link_test)

$(PLUGINS)/linked-relro.so: tests/e2e/plugins/linked.c $(SIM)
	$(call link_test,-shared -fPIC -fno-plt $(INCLUDES) -z relro -z now $<)

# With the shim's own dependencies.
$(EMPTY_PRELOAD):
	@mkdir -p $(@D)
	$(call step,LD,$@) $(LINK) -shared -o $@ -x c /dev/null -Wl,--no-as-needed -ldl

$(SIM): $(call objects,$(SIM_SOURCES))
	$(call link_test,$(AS_DRIVER))

# Unoptimized and without sanitizers: it has two trivial functions for each of the driver's.
$(T)/traits/libcuda.so.1: tests/traits/write_driver.py $(GENERATED)
	@mkdir -p $(@D)
	$(call step,GEN,$(@D)) PYTHONPATH=$(DEPS)/python $(PYTHON) -B $< $(BUILD)/generated/headers.i $(@D)
	$(call step,LD,$@) $(CC) -std=c11 -fPIC $(INCLUDES) $(AS_DRIVER) -o $@ $(@D)/driver.c

$(T)/sim/libnvidia-ml.so.1: $(call objects,tests/sim/nvml/nvml.c)
	$(call link_test,-shared)

$(T)/forwarder/libcuda.so.1: $(call objects,tests/e2e/plugins/forwarder.c)
	$(call link_test,$(AS_DRIVER))

$(T)/stub/libcuda.so.1 $(T)/other/libcuda.so.1 $(T)/layer/libcuda.so.1: $(T)/%/libcuda.so.1: \
		$(BUILD)/obj/tests/e2e/plugins/%_driver.o
	$(call link_test,$(AS_DRIVER))

# Their code and their note must be laid out as NVIDIA's are.
$(call objects,$(addprefix tests/e2e/plugins/,stub_driver other_driver layer_driver)): OWN_FLAGS = -fno-sanitize=all
$(PLUGINS)/joining.so: $(SIM)
$(PROGRAMS)/loads $(PROGRAMS)/loads-linked: private LIBS = -Wl,--enable-new-dtags,-rpath,runpath
$(PROGRAMS)/loads-linked: tests/e2e/programs/loads.c $(SIM)
	$(call link_test,-DLINKED $(INCLUDES) $<)

# The alias has the soname that the linker is to record.
$(PLUGINS)/needs-short-name.so: private LIBS = -Wl,--no-as-needed $(ALIAS)
$(PLUGINS)/needs-short-name.so: $(call objects,tests/e2e/plugins/linked.c) $(ALIAS)
	$(call link_test,-shared)

$(PLUGINS)/needs-plugin.so: $(PLUGINS)/needs-short-name.so
	$(call step,LD,$@) $(LINK) -shared -o $@ -x c /dev/null -L$(@D) \
		-Wl,--no-as-needed,-rpath,'$$ORIGIN/inner' -l:$(<F)

$(BUILD)/obj/tests/sim/device-418.o: tests/sim/device.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,CC,$@) $(COMPILE) -USIM_VERSION -DSIM_VERSION=10010 -c -o $@ $<

$(T)/sim-418/libcuda.so.1: $(call objects,$(subst device.c,device-418.c,$(SIM_SOURCES))) \
		tests/sim/driver-418.map
	$(call link_test,$(AS_DRIVER) -Xlinker --version-script=tests/sim/driver-418.map)

$(PLUGINS)/changing_repairs.so: $(call objects,tests/e2e/plugins/changing_repairs.c) \
		$(filter-out %/hints.o %/headroom.o,$(SHIM_OBJECTS)) $(COMMON_OBJECTS)
	$(call link_test,-shared -Xlinker -soname=libcudafix.so -Xlinker -Bsymbolic)
