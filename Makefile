# Everything made goes under $(BUILD). README.md lists the targets.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O3 -g1
PKG_CONFIG ?= pkg-config
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

# Contraction is off so that results don't depend on the compiler; kernels ask for FMA by name.
LANGUAGE := -std=c11 -D_GNU_SOURCE -DQF_VERSION='"$(VERSION)"' -I. -pthread -ffp-contract=off \
            -fno-math-errno -fno-trapping-math
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 $(WERROR)
LIBS := -ljansson -lz -lpcre2-8 -lutf8proc -lm -pthread

# A kernel file's suffix picks its instruction set; the CPU is asked at run time.
ISA_avx2 := -mavx2 -mfma -mf16c
ISA_avx512 := $(ISA_avx2) -mavx512f -mavx512bw -mavx512vl -mavx512dq
ISA_vnni := $(ISA_avx512) -mavx512vnni
ISA_neon := -march=armv8.2-a+dotprod
LEVELS_x86_64 := avx2 avx512 vnni
LEVELS_aarch64 := neon
FOREIGN := $(foreach level,$(filter-out $(LEVELS_$(ARCH)),$(LEVELS_x86_64) $(LEVELS_aarch64)),%_$(level).c)
isa_flags = $(ISA_$(lastword $(subst _, ,$(basename $(notdir $1)))))

sources = $(filter-out $(FOREIGN),$(sort $(wildcard $(addsuffix /*.c,$1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$1))

LIBQFORMAT := $(BUILD)/obj/libqformat.a
LIBRUNNER := $(BUILD)/obj/librunner.a
LIBCLI := $(BUILD)/obj/libcli.a
LIBQUANTIZE := $(BUILD)/obj/libquantize.a
PROGRAMS := $(BUILD)/bin/qquant $(BUILD)/bin/qrun
SUITES := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/*/test_*.c)))

.PHONY: all test clean
.SECONDARY:
.DELETE_ON_ERROR:
all: $(PROGRAMS)

$(LIBQFORMAT): $(call objects,pack formats)
$(LIBRUNNER): $(call objects,runner runner/kernels runner/model runner/text)
$(LIBCLI): $(call objects,runner/cli)
$(LIBQUANTIZE): $(call objects,quantize $(filter-out quantize/command,$(patsubst %/,%,$(wildcard quantize/*/))))
$(BUILD)/obj/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

link = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o %.a,$^) $1 $(LIBS) -o $@

$(BUILD)/bin/qrun: $(call objects,runner/command) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link)
$(BUILD)/bin/qquant: $(call objects,quantize/command) $(LIBQUANTIZE) $(LIBCLI) $(LIBRUNNER) $(LIBQFORMAT)
	$(call link)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(call isa_flags,$<) -fPIC -fvisibility=hidden \
	    -MMD -MP -c $< -o $@

# Each tests/*/test_*.c is a Check suite and a program of its own.
$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(call objects,tests/support) $(LIBQUANTIZE) $(LIBCLI) $(LIBRUNNER) \
                  $(LIBQFORMAT)
	$(call link,$(shell $(PKG_CONFIG) --libs check))

$(BUILD)/tests/%.run: $(BUILD)/tests/% $(PROGRAMS)
	@QQ_BIN=$(abspath $(BUILD)/bin) $<

test: $(SUITES:=.run)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
