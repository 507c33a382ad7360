# Everything made goes under $(BUILD). docs/developing.md lists the targets and their variables.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O3 -g1
PKG_CONFIG ?= pkg-config
PACKAGES := gcc libc6-dev pkgconf libjansson-dev zlib1g-dev libdeflate-dev libpcre2-dev libutf8proc-dev \
            libedit-dev libopenblas-dev liblapacke-dev check curl ca-certificates

.PHONY: all deps demo test check-real bench bench-model lint lint-includes lint-format lint-python lint-shell format clean
.SECONDARY:
.DELETE_ON_ERROR:

# Use every core, unless -j says otherwise or `clean` would race with the other goals.
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
else ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif

# `make deps GOAL` starts on a machine with no compiler: whatever needs a package waits for DEPS.
DEPS := $(filter deps,$(MAKECMDGOALS))
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)))

## Flags and sources

# Contraction is off so that results don't depend on the compiler; kernels ask for FMA by name.
LANGUAGE := -std=c11 -D_GNU_SOURCE -DQF_VERSION='"$(VERSION)"' -I. -pthread -ffp-contract=off \
            -fno-math-errno -fno-trapping-math
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 $(WERROR)
LIBS := -ljansson -lz -ldeflate -lpcre2-8 -lutf8proc -lm -pthread
COMPILE := $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden

# A kernel file's suffix picks its instruction set; the CPU is asked at run time.
ISA_avx2 := -mavx2 -mfma -mf16c
ISA_avx512 := $(ISA_avx2) -mavx512f -mavx512bw -mavx512vl -mavx512dq
ISA_vnni := $(ISA_avx512) -mavx512vnni
ISA_neon := -march=armv8.2-a+dotprod
LEVELS_x86_64 := avx2 avx512 vnni
LEVELS_aarch64 := neon
FOREIGN := $(foreach level,$(filter-out $(LEVELS_$(ARCH)),$(LEVELS_x86_64) $(LEVELS_aarch64)),%_$(level).c)
isa_flags = $(ISA_$(lastword $(subst _, ,$(basename $(notdir $1)))))

rooms = $(shell find $1 -type d)
sources = $(filter-out $(FOREIGN),$(sort $(wildcard $(addsuffix /*.c,$1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$1))

## Programs

LIBQFORMAT := $(BUILD)/obj/libqformat.a
LIBRUNNER := $(BUILD)/obj/librunner.a
LIBCLI := $(BUILD)/obj/libcli.a
LIBQUANTIZE := $(BUILD)/obj/libquantize.a
PROGRAMS := $(BUILD)/bin/qquant $(BUILD)/bin/qrun
DROPIN := $(BUILD)/lib/ternary_kernel.so
SONAME := libqrun.so.0
LIBRARY := $(BUILD)/lib/$(SONAME)

all: $(DROPIN) $(LIBRARY) $(PROGRAMS)

deps:
	@.ci/install_packages.sh $(PACKAGES)

clean:
	rm -rf $(BUILD)

# Objects depend on a record of the flags, which is rewritten only when they differ from the last build's.
FLAGS := $(strip $(COMPILE) $(HOT_CFLAGS) $(COVERAGE_CFLAGS) $(foreach level,$(LEVELS_$(ARCH)),$(ISA_$(level))) $(LDFLAGS) $(LIBS))
FLAGS_RECORD := $(BUILD)/obj/flags
ifneq ($(FLAGS),$(file <$(FLAGS_RECORD)))
.PHONY: $(FLAGS_RECORD)
endif
$(FLAGS_RECORD):
	@mkdir -p $(@D) && printf '%s' '$(subst ','\'',$(FLAGS))' >$@

# Commands are shown in short, or in full with V=1.
show = $(if $V,,@echo '$1';)
link = $(call show,link $@) mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $1 $(LIBS) -o $@

$(BUILD)/obj/%.o: %.c $(FLAGS_RECORD) | $(DEPS)
	@mkdir -p $(@D)
	$(call show,compile $<) $(COMPILE) $(call isa_flags,$<) -MMD -MP -c $< -o $@

$(LEVELS_$(ARCH):%=$(BUILD)/obj/runner/kernels/level_%.o) $(BUILD)/obj/quantize/calibrate/fit/solver.o: COMPILE += $(HOT_CFLAGS)

# Fuzzers are guided by all but the arithmetic and the suites, which their hooks would only slow.
UNGUIDED := runner/kernels/% quantize/calibrate/% quantize/encode/% quantize/eval/%
$(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(UNGUIDED),$(call sources,$(call rooms,formats runner quantize))) \
    $(wildcard tests/fuzz/*.c)): COMPILE += $(COVERAGE_CFLAGS)

$(LIBQFORMAT): $(call objects,pack $(call rooms,formats))
$(LIBRUNNER): $(call objects,$(filter-out %/command %/library %/dropin %/cli,$(call rooms,runner)))
$(LIBCLI): $(call objects,runner/cli)
$(LIBQUANTIZE): $(call objects,$(filter-out %/command,$(call rooms,quantize)))
$(BUILD)/obj/%.a: | $(DEPS)
	@mkdir -p $(@D) && rm -f $@
	$(call show,archive $@) $(AR) rcs $@ $^

$(BUILD)/bin/qrun: $(call objects,runner/command) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,-ledit)
$(BUILD)/bin/qquant: $(call objects,quantize/command) $(LIBQUANTIZE) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,-ldl)

# The pool uses a little of file.c. Sections let the linker drop the rest, and with it the need for libdeflate.
$(BUILD)/obj/formats/base/file.o: COMPILE += -ffunction-sections
$(BUILD)/obj/formats/base/file.o: Makefile

# nodelete: the library's threads outlive a dlclose.
$(DROPIN): $(call objects,runner/dropin) $(LIBRUNNER) $(LIBQFORMAT)
	@mkdir -p $(@D)
	$(call show,link $@) $(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -Wl,--exclude-libs,ALL,--gc-sections,-z,nodelete \
	    -lm -pthread -o $@

$(LIBRARY): $(call objects,runner/library) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,-shared -Xlinker --exclude-libs=ALL -Xlinker -soname=$(SONAME))

## Installing

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SHARE = $(DESTDIR)$(PREFIX)/share
PAGES := $(BUILD)/man/qquant.1 $(BUILD)/man/qrun.1
TARBALL := $(BUILD)/qquant-$(VERSION).tar.gz
.PHONY: install uninstall dist check-install

$(BUILD)/man/%.1: $(BUILD)/bin/% docs/shell/man_page.sh
	@mkdir -p $(@D) && docs/shell/man_page.sh $< >$@

install: $(PROGRAMS) $(LIBRARY) $(PAGES)
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(PROGRAMS)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" runner/library/qrun.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(LIBRARY)
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libqrun.so"
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@INCLUDEDIR@|$(PREFIX)/include|' -e 's|@LIBDIR@|$(LIBDIR)|' \
	    runner/library/qrun.pc.in | install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/qrun.pc"
	install -D -m 644 -t "$(SHARE)/man/man1" $(PAGES)
	install -D -m 644 docs/shell/completion.bash "$(SHARE)/bash-completion/completions/qquant"
	ln -sf qquant "$(SHARE)/bash-completion/completions/qrun"
	install -D -m 644 -t "$(SHARE)/doc/qquant" $(wildcard docs/*.md docs/*.svg)
	install -D -m 644 -t "$(SHARE)/doc/qquant/examples" docs/examples/*.c

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/include/qrun.h" $(foreach file,libqrun.so $(SONAME) pkgconfig/qrun.pc,"$(DESTDIR)$(LIBDIR)/$(file)")
	rm -f $(foreach name,qquant qrun,"$(DESTDIR)$(PREFIX)/bin/$(name)" "$(SHARE)/man/man1/$(name).1" \
	    "$(SHARE)/bash-completion/completions/$(name)")
	rm -rf "$(SHARE)/doc/qquant"

# It needs no git, so a tarball can make itself again.
dist:
	@mkdir -p $(BUILD)
	tar -czf $(TARBALL) --sort=name --owner=0 --group=0 --exclude=__pycache__ --transform='s|^|qquant-$(VERSION)/|' \
	    Makefile README.md CHANGELOG.md docs formats pack quantize runner testdata tests .ci .clang-* .gitignore .mypy.ini .ruff.toml

check-install: dist $(PROGRAMS) $(LIBRARY)
	@tests/check_install.sh $(TARBALL) $(BUILD)/obj

## Tests

# Each test_*.c under tests/ is a Check suite and a program of its own.
SUITES := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests -name 'test_*.c')))
LIBSUPPORT := $(BUILD)/obj/libsupport.a
DOWNLOADS ?= $(BUILD)/models
export QQ_BIN := $(abspath $(BUILD)/bin)
export QQ_MODELS := $(DOWNLOADS)

$(LIBSUPPORT): $(call objects,tests/support)
$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(LIBSUPPORT) $(LIBQUANTIZE) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,$$($(PKG_CONFIG) --libs check) -ldl $(ORACLE_LIBS))
$(BUILD)/tests/quantize/calibrate/test_fit: private ORACLE_LIBS := -llapacke -lopenblas

# qquant again, with its calls to the filesystem going through tests/quantize/convert/fault_shim.c.
WRAPPED := mkdir flock ftruncate pwrite fsync close rename renameat2 remove unlink
$(BUILD)/bin/qquant-faults: $(BUILD)/obj/tests/quantize/convert/fault_shim.o $(call objects,quantize/command) \
                            $(LIBQUANTIZE) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,$(WRAPPED:%=-Xlinker --wrap=%) -ldl)

$(BUILD)/tests/quantize/convert/test_faults: | $(BUILD)/bin/qquant-faults
$(BUILD)/tests/runner/dropin/test_dropin: | $(DROPIN)
$(BUILD)/tests/runner/command/test_mishaps: | $(BUILD)/lib/failing_malloc.so
$(BUILD)/lib/failing_malloc.so: tests/runner/command/failing_malloc.c | $(DEPS)
	@mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) -O1 -fPIC -shared $< -o $@
$(addprefix $(BUILD)/tests/runner/,library/test_library model/test_recurrent command/test_integrity): \
    $(call objects,runner/library)

$(BUILD)/tests/%.run: $(BUILD)/tests/% $(PROGRAMS)
	@$<

test: $(SUITES) $(PROGRAMS)
	@tests/run_suites.sh $(SUITES)

## Sanitizers and fuzzing

# The innermost loops go without three checks that make calibration several times slower. AddressSanitizer still
# checks their every load and store.
SANITIZE_CFLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := --no-print-directory BUILD=$(BUILD)/sanitize CC=clang CPPFLAGS=-DQF_UNROLL= CFLAGS='$(SANITIZE_CFLAGS)' \
             HOT_CFLAGS='-O2 -fno-sanitize=pointer-overflow,null,object-size' COVERAGE_CFLAGS=-fsanitize=fuzzer-no-link
.PHONY: check-sanitized fuzz

# A finding gets an exit status of its own, so that no test takes it for the failure that it expected.
check-sanitized: export ASAN_OPTIONS := exitcode=99:detect_leaks=1:allocator_may_return_null=1
check-sanitized: export UBSAN_OPTIONS := exitcode=99:print_stacktrace=1
check-sanitized:
	@$(MAKE) $(SANITIZED) test $(BUILD)/sanitize/bin/make_model

FUZZERS := $(patsubst %.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_OPTIONS ?= -max_total_time=900

$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(LIBQUANTIZE) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,-fsanitize=fuzzer)
$(BUILD)/tests/fuzz/%.fuzzed: $(BUILD)/tests/fuzz/%
	@tests/fuzz/run.sh $< $(FUZZ_OPTIONS)

# The two share a build, so they take turns.
fuzz: | $(filter check-sanitized,$(MAKECMDGOALS))
	@$(MAKE) $(SANITIZED) $(FUZZERS:%=$(BUILD)/sanitize/%.fuzzed)

## Kernel levels that this CPU may lack

KERNEL_SUITES := tests/runner/kernels/test_kernels tests/runner/kernels/test_matmul
EMULATED := $(KERNEL_SUITES:%=$(BUILD)/emulated/%)
ARM_SUITES := $(addprefix $(BUILD)/arm/,$(KERNEL_SUITES) tests/pack/test_encodings)
.PHONY: check-levels check-emulated-vnni check-portable-avx512 check-older-cpus check-neon

# These link nothing of quantize/, so they cross-compile without BLAS.
$(addprefix $(BUILD)/,$(KERNEL_SUITES) tests/pack/test_encodings): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBSUPPORT) \
                                                                   $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,$$($(PKG_CONFIG) --libs check))

# Only what `make test` skips on this CPU is emulated.
cpu_has = $(shell grep -m 1 -ow $1 /proc/cpuinfo)
check-levels: check-neon check-older-cpus \
              $(if $(call cpu_has,avx512_vnni),,$(if $(call cpu_has,avx512bw),check-emulated-vnni,check-portable-avx512))

# These two objects come before the library, and so replace its own.
$(BUILD)/emulated/%.o: runner/kernels/%.c $(BUILD)/obj/runner/kernels/%.o
	@mkdir -p $(@D)
	$(call show,compile $< without VNNI) $(COMPILE) $(if $(call isa_flags,$<),$(ISA_avx512)) -DQR_EMULATE_VNNI -c $< -o $@
$(EMULATED): $(BUILD)/emulated/%: $(BUILD)/obj/%.o $(BUILD)/emulated/level_vnni.o $(BUILD)/emulated/levels.o \
                                  $(LIBSUPPORT) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,$$($(PKG_CONFIG) --libs check))

check-emulated-vnni: $(EMULATED)
	@tests/run_suites.sh $^

# Likewise these three. They depend on a real level for the sake of its headers.
PORTABLE := $(KERNEL_SUITES:%=$(BUILD)/portable/%)
PORTABLE_LEVELS := $(BUILD)/portable/avx512.o $(BUILD)/portable/vnni.o
$(PORTABLE_LEVELS): tests/runner/kernels/portable_level.c $(BUILD)/obj/runner/kernels/level_avx512.o
	@mkdir -p $(@D)
	$(call show,compile $@) $(COMPILE) -O1 -g0 -DQF_UNROLL= -Wno-psabi $(if $(findstring vnni,$(@F)),-DWITH_VNNI) -c $< -o $@
$(BUILD)/portable/levels.o: runner/kernels/levels.c $(BUILD)/obj/runner/kernels/levels.o
	@mkdir -p $(@D)
	$(call show,compile $@) $(COMPILE) -DQR_EMULATE_AVX512 -DQR_EMULATE_VNNI -c $< -o $@
$(PORTABLE): $(BUILD)/portable/%: $(BUILD)/obj/%.o $(PORTABLE_LEVELS) $(BUILD)/portable/levels.o \
                                  $(LIBSUPPORT) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link,$$($(PKG_CONFIG) --libs check))

check-portable-avx512: $(PORTABLE)
	@tests/run_suites.sh $^

check-older-cpus: $(PROGRAMS)
	@tests/check_older_cpus.sh $(BUILD)/bin

check-neon:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/arm CC=aarch64-linux-gnu-gcc CFLAGS=-O2 $(ARM_SUITES) $(BUILD)/arm/bin/qrun
	@EMULATOR='qemu-aarch64 -cpu neoverse-n1' tests/run_suites.sh $(ARM_SUITES)

## Real models

# The demo takes the first of these that can be had.
REAL_MODELS := HuggingFaceTB/SmolLM2-135M-Instruct openai-community/gpt2

# `make test` checks this model if it is there.
.PHONY: real-model
real-model: | $(DEPS)
	@tests/download_model.sh "$(DOWNLOADS)" $(firstword $(REAL_MODELS))

demo: $(PROGRAMS)
	@model=$${MODEL:-$$(tests/download_model.sh "$(DOWNLOADS)" $(REAL_MODELS))} || \
	    { echo 'To use a model of your own: make demo MODEL=DIRECTORY' >&2; exit 1; }; \
	set -x; \
	$(BUILD)/bin/qquant convert "$$model" -o $(BUILD)/demo --force --quiet && \
	$(BUILD)/bin/qquant report $(BUILD)/demo && \
	$(BUILD)/bin/qrun generate $(BUILD)/demo -p 'Once upon a time' -n 100 --temperature 0 --repetition-penalty 1.2

# Python tools run in $(BUILD)/venv/DIR, made from DIR/requirements.txt, unless PYTHON names an interpreter.
venv = $(if $(PYTHON),,$(BUILD)/venv/$1/ready)
python = $(or $(PYTHON),$(BUILD)/venv/$1/bin/python)

$(BUILD)/venv/%/ready: %/requirements.txt | $(DEPS)
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

check-real: $(PROGRAMS) $(call venv,tests/oracle)
	@$(call python,tests/oracle) tests/oracle/check_real.py --bin $(BUILD)/bin --downloads "$(DOWNLOADS)" \
	    $(if $(TEXT),--text "$(TEXT)") $(REAL_MODELS)

.PHONY: check-chat
check-chat: $(PROGRAMS) $(call venv,tests/oracle)
	$(if $(TEMPLATES),,$(error usage: make check-chat TEMPLATES=DIRECTORY))
	@$(call python,tests/oracle) -B tests/oracle/check_chat.py --bin $(BUILD)/bin --templates "$(TEMPLATES)" \
	    "$$(tests/download_model.sh "$(DOWNLOADS)" $(firstword $(REAL_MODELS)))"

.PHONY: check-eval
check-eval: $(PROGRAMS) $(call venv,tests/oracle)
	$(if $(TEXT),,$(error usage: make check-eval TEXT=wiki.test.raw [MODEL=DIRECTORY]))
	@$(call python,tests/oracle) tests/oracle/check_eval.py --bin $(BUILD)/bin --downloads "$(DOWNLOADS)" \
	    --text "$(TEXT)" "$(or $(MODEL),$(firstword $(REAL_MODELS)))"

.PHONY: check-ternary
check-ternary: $(PROGRAMS) $(call venv,tests/oracle)
	$(if $(and $(MODELS),$(TEXT)),,$(error usage: make check-ternary MODELS='DIRECTORY...' TEXT=wiki.test.raw))
	@$(call python,tests/oracle) tests/oracle/check_ternary.py --bin $(BUILD)/bin --text "$(TEXT)" $(MODELS)

.PHONY: check-dropin check-planes check-topogpt2
check-topogpt2: $(PROGRAMS) $(call venv,.ci)
	@$(call python,.ci) -B tests/oracle/topogpt2.py check --bin $(BUILD)/bin

check-dropin: $(DROPIN) $(call venv,.ci)
	@$(call python,.ci) tests/oracle/check_dropin.py $(DROPIN)

check-planes: $(PROGRAMS) $(call venv,.ci)
	@$(call python,.ci) tests/oracle/plain_planes.py check --bin $(BUILD)/bin

## Benchmarks

BENCH_MODEL := $(BUILD)/bench/qwen2-1.5b

$(BUILD)/bin/make_model: $(BUILD)/obj/tests/bench/make_model.o $(LIBQFORMAT)
	$(call link)

$(BENCH_MODEL)/config.json: tests/bench/make_model.c | $(BUILD)/bin/make_model
	@mkdir -p $(@D)
	$(BUILD)/bin/make_model $(@D)

$(BUILD)/bin/head_agreement: $(BUILD)/obj/tests/bench/head_agreement.o $(LIBRUNNER) $(LIBQFORMAT)
	$(call link)

bench-model: $(BENCH_MODEL)/config.json

bench: $(PROGRAMS) bench-model $(call venv,tests/bench)
	@small=$$(tests/download_model.sh "$(DOWNLOADS)" $(firstword $(REAL_MODELS))); \
	$(call python,tests/bench) -B tests/bench/bench.py --bin $(BUILD)/bin --large $(BENCH_MODEL) \
	    $${small:+--small "$$small"} $(if $(PEER),--peer "$(PEER)") $(BENCH_OPTIONS)

.PHONY: bench-families bench-limits
bench-limits: $(PROGRAMS)
	@python3 tests/bench/limits.py --bin $(BUILD)/bin

bench-families: $(PROGRAMS) $(call venv,tests/oracle)
	@PYTHONPATH=tests/oracle $(call python,tests/oracle) -B tests/bench/families.py --bin $(BUILD)/bin --work $(BUILD)/bench

## Quality

.PHONY: quality quality-steps check-gguf
quality: $(PROGRAMS) $(call venv,tests/quality)
	$(if $(and $(LLAMA),$(TEXT),$(CALIBRATION)),,$(error usage: make quality LLAMA=DIRECTORY TEXT=FILE CALIBRATION=FILE))
	@$(call python,tests/quality) -B tests/quality/compare.py --bin $(BUILD)/bin --llama "$(LLAMA)" --text "$(TEXT)" \
	    --calibration "$(CALIBRATION)" --work $(BUILD)/quality --plot docs/quality.svg \
	    $(foreach model,$(REAL_MODELS),"$$(tests/download_model.sh "$(DOWNLOADS)" $(model))")

check-gguf: $(PROGRAMS) $(call venv,tests/quality)
	$(if $(and $(LLAMA),$(TEXT),$(CALIBRATION)),,$(error usage: make $@ LLAMA=DIRECTORY TEXT=FILE CALIBRATION=FILE))
	@$(call python,tests/quality) -B tests/quality/check_gguf.py --bin $(BUILD)/bin --llama "$(LLAMA)" --text "$(TEXT)" \
	    --calibration "$(CALIBRATION)" --work $(BUILD)/quality \
	    $(foreach model,$(REAL_MODELS),"$$(tests/download_model.sh "$(DOWNLOADS)" $(model))")

quality-steps: $(PROGRAMS) $(call venv,tests/quality)
	$(if $(and $(TEXT),$(CALIBRATION)),,$(error usage: make quality-steps TEXT=FILE CALIBRATION=FILE))
	@$(call python,tests/quality) -B tests/quality/steps.py --bin $(BUILD)/bin --text "$(TEXT)" \
	    --calibration "$(CALIBRATION)" --work $(BUILD)/quality/steps \
	    "$$(tests/download_model.sh "$(DOWNLOADS)" $(firstword $(REAL_MODELS)))"

## Lint

find_files = $(sort $(shell find $(wildcard pack formats runner quantize tests docs .ci) -name '$1'))
C_FILES := $(call find_files,*.[ch])
TIDY := $(addprefix tidy/,$(filter-out $(FOREIGN) %.h,$(C_FILES)))
.PHONY: $(TIDY) lint-counts

lint: lint-includes lint-counts lint-format lint-python lint-shell $(TIDY)

$(TIDY): tidy/%: | $(DEPS)
	$(call show,clang-tidy $*) clang-tidy --quiet $* -- $(LANGUAGE) -Irunner/library $(call isa_flags,$*) -fno-caret-diagnostics \
	    $(if $(ANALYZER_STEPS),-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS))

# A count typed by hand would let a new row go untested; see add_each in tests/support/support.h.
lint-counts:
	! grep -rnE --include='*.c' 'tcase_add_loop_test\(.*, [0-9]+\);' tests

lint-includes:
	tests/check_includes.sh

lint-format: | $(DEPS)
	$(call show,clang-format) clang-format --dry-run --Werror $(C_FILES)

lint-python: $(call venv,.ci)
	$(call python,.ci) -m ruff check tests
	$(call python,.ci) -m ruff format --check tests
	$(call python,.ci) -m mypy tests

lint-shell: | $(DEPS)
	shellcheck .ci/run $(call find_files,*.sh) $(call find_files,*.bash)

format: $(call venv,.ci)
	$(call show,clang-format) clang-format -i $(C_FILES)
	$(call python,.ci) -m ruff format tests

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
