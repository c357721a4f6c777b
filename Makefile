# make            build/libcudafix.so and build/cudafix
# make install    under PREFIX (/usr/local) and DESTDIR; also make uninstall
# make dist       tarballs and wheels for glibc 2.17, on x86-64 and aarch64, in build/dist
# make demo       the three failures, without and with the shim
# make test       everything that needs no GPU; SANITIZE=address,undefined for a sanitized run
# make test-dist  the releases, other compilers, containers, and other programs under the shim
# make test-gpu   everything that needs one
# make fuzz       the readers under libFuzzer, briefly
# make bench      what the shim costs
# make lint       formatting, static analysis, and the layers of shim/ and cli/
#
# CUDA_HOME names the toolkit whose headers to use; when empty, NVIDIA's wheels supply them.

comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
DEPS ?= build/deps
PYTHON ?= python3
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
export CC PYTHON CUDA_HOME
CUDA_HOME ?= /usr/local/cuda

TRIPLET := $(shell $(CC) -print-multiarch)
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
UNPACKED_LIBS := $(DEPS)/root/usr/lib/$(TRIPLET)
JANSSON = $(firstword $(wildcard $(UNPACKED_LIBS)/libjansson.a) -ljansson)
LIBARCHIVE = $(or $(wildcard $(addprefix $(UNPACKED_LIBS)/,libarchive.a libz.a)),-larchive)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wno-format-nonliteral $(if $(CI),-Werror)
GL_HEADERS := -isystem scripts/wrappers/stubs
HEADERS = -isystem $(DEPS)/cuda/include $(GL_HEADERS)
INCLUDES = -D_GNU_SOURCE -I. -Ishim -Iinclude -I$(BUILD) $(HEADERS) -idirafter $(DEPS)/root/usr/include
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DCHECKED_BUILD)
COMPILE = $(CC) -std=c11 -fPIC -pthread $(WARNINGS) $(INCLUDES) $(SANITIZER_FLAGS) $(OWN_FLAGS) \
	$(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -pthread $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS)

# Prints one short line for a step; V=1 prints the commands.
step = $(if $(V),,@printf '  %-4s %s\n' $(1) $(2);)

GENERATED := $(addprefix $(BUILD)/generated/,functions.h routes.h traits.h params.h wrappers.c \
	schema.c traits.c)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
# What the command links too.
COMMON_FOLDERS := $(addprefix shim/,format config api util)
COMMON_OBJECTS := $(call objects,$(sort $(wildcard $(COMMON_FOLDERS:=/*.[cS]))) \
	generated/schema.c generated/traits.c)
SHIM_SOURCES := $(filter-out $(COMMON_FOLDERS:=/%),$(sort $(wildcard shim/*/*.c shim/*/*/*.c)))
SHIM_OBJECTS := $(call objects,$(SHIM_SOURCES) shim/hook/loader/jump_$(ARCH).S \
	shim/fix/libcuda/alias.S generated/wrappers.c)
CLI_OBJECTS := $(call objects,$(sort $(wildcard cli/*.c cli/*/*.c)))

.PHONY: all install uninstall dist clean lint format
.DELETE_ON_ERROR:
.SECONDARY:

ALIAS := $(BUILD)/libcudafix/libcuda.so
all: $(BUILD)/libcudafix.so $(BUILD)/cudafix $(ALIAS)

# -Bsymbolic makes a wrapper's address our own even where the program defines the name too.
$(BUILD)/libcudafix.so: shim/hook/exports.map $(SHIM_OBJECTS) $(COMMON_OBJECTS)
	$(call step,LD,$@) $(LINK) -shared -Wl,-soname,libcudafix.so,-Bsymbolic,-z,nodelete \
		-Wl,--gc-sections,--version-script=$< -o $@ $(filter %.o,$^) -Wl,--no-as-needed -ldl

$(BUILD)/cudafix: $(CLI_OBJECTS) $(COMMON_OBJECTS)
	$(call step,LD,$@) $(LINK) -Wl,--gc-sections -o $@ $^ $(JANSSON) $(LIBARCHIVE) -ldl

# See shim/format/libcuda_alias.h. An empty library stands for the driver at link time.
LINK_EMPTY = $(CC) -shared -nostdlib -s -Wl,-z,noexecstack,-z,norelro,-z,noseparate-code
$(ALIAS): shim/fix/libcuda/alias_mark.S
	@mkdir -p $(@D) $(BUILD)/obj
	@$(LINK_EMPTY) -Wl,-soname,libcuda.so.1 -o $(BUILD)/obj/empty-driver.so $<
	$(call step,LD,$@) $(LINK_EMPTY) -Wl,-soname,libcuda.so,--no-as-needed -o $@ $< $(BUILD)/obj/empty-driver.so

$(BUILD)/obj/shim/fix/libcuda/alias.o: shim/fix/libcuda/alias.S $(ALIAS)
	@mkdir -p $(@D)
	$(call step,AS,$<) $(CC) -DALIAS_FILE='"$(ALIAS)"' -c -o $@ $<

$(SHIM_OBJECTS) $(COMMON_OBJECTS): OWN_FLAGS := -fvisibility=hidden -ffunction-sections

# A sanitizer calls dlsym before it can run instrumented code or its own string functions.
EARLY_OBJECTS := $(call objects,$(addprefix shim/,hook/loader/next_dl hook/loader/dlsym \
	hook/loader/deepbind hook/sanitizer machine/elf machine/libc util/fork_guard util/lock))
$(EARLY_OBJECTS): OWN_FLAGS += -fno-sanitize=all -fno-builtin

$(BUILD)/obj/%.o: %.c Makefile $(DEPS)/build.done | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,CC,$<) $(COMPILE) -c -o $@ $<

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(call step,AS,$<) $(CC) -c -o $@ $<

$(BUILD)/obj/generated/%.o: $(BUILD)/generated/%.c
	@mkdir -p $(@D)
	$(call step,CC,$<) $(COMPILE) -Wno-overlength-strings -c -o $@ $<

$(GENERATED): $(BUILD)/generated/headers.i ;

$(BUILD)/generated/headers.i: shim/api/cuda_api.h $(wildcard scripts/wrappers/*.*) \
		$(DEPS)/build.done
	@mkdir -p $(@D)
	@$(CC) -std=c11 -E -P -nostdinc -Iscripts/wrappers/libc $(HEADERS) \
		'-D__attribute__(x)=' '-D_Alignas(x)=' -include $< -o $@ -x c /dev/null
	$(call step,GEN,$(@D)) PYTHONPATH=$(DEPS)/python $(PYTHON) -B scripts/wrappers/generate.py $@ $(@D)

$(DEPS)/build.done: scripts/deps.sh scripts/requirements-build.txt scripts/requirements-cuda.txt
	@scripts/deps.sh build $(DEPS) && touch $@

$(DEPS)/test.done: scripts/deps.sh

# Each is MODE:FILE:PLACE.
INSTALLED := 755:$(BUILD)/cudafix:bin/cudafix 755:$(BUILD)/libcudafix.so:lib/libcudafix.so \
	755:$(ALIAS):lib/libcudafix/libcuda.so \
	644:include/cudafix.h:include/cudafix.h 644:cli/cudafix.1:share/man/man1/cudafix.1 \
	644:cli/cudafix.bash:share/bash-completion/completions/cudafix \
	644:LICENSE:share/doc/cudafix/LICENSE
field = $(word $(1),$(subst :, ,$(2)))
installed_path = "$(DESTDIR)$(PREFIX)/$(call field,3,$(1))"
UPDATE_LOADER = if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ]; then ldconfig; fi

install: all
	@set -e; $(foreach row,$(INSTALLED), \
		install -v -D -m $(call field,1,$(row)) $(call field,2,$(row)) $(call installed_path,$(row));)
	@$(UPDATE_LOADER)

uninstall:
	@rm -fv $(foreach row,$(INSTALLED),$(call installed_path,$(row)))
	@$(UPDATE_LOADER)

dist:
	@+scripts/dist.sh

LINT_TOOLS := build/lint-tools
$(LINT_TOOLS)/lint.done: scripts/requirements-lint.txt
	@scripts/deps.sh lint $(@D) && touch $@

lint: private GL_HEADERS :=
lint: $(LINT_TOOLS)/lint.done $(DEPS)/test.done $(GENERATED)
	@PYTHONPATH=$(LINT_TOOLS)/python:$(DEPS)/python scripts/lint.sh -std=c11 $(INCLUDES) -Itests

format: $(LINT_TOOLS)/lint.done
	@PYTHONPATH=$(LINT_TOOLS)/python scripts/lint.sh --format

clean:
	rm -rf build

include tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
