# Run `make` to build, `make demo` to see it work and `make test` to test it.
PREFIX ?= /usr/local
SOAK ?= 10m
FUZZ ?= 5m
SHORT := -short
RACY := . ./actors ./queue ./mapping ./devices/host ./internal/construct ./internal/offload
OFFLOAD := -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
CLANG_PACKAGES := clang-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev
TEST_PACKAGES := $(CLANG_PACKAGES) libstdc++-12-dev clang-19 clang-tools-19 libomp5-19 flang-22 gdb linux-perf \
  openmpi-bin libopenmpi-dev cmake pkg-config git libclang-rt-22-dev valgrind python3 libtbb-dev libstarpu-dev

# With one set of flags, the tools and the tests share what has been compiled.
export GOFLAGS += -trimpath
export DESTINATION := $(DESTDIR)$(PREFIX)

.PHONY: all library tools demo install dist test test-all test-fresh fuzz soak lint gpu-bundle bench-null-gpu clean
all: library tools

library:
	@scripts/need gcc libc6-dev libomp-22-dev
	scripts/build-library build/lib

tools:
	go build -o build/bin/ ./cmd/ferry ./cmd/bench

demo: all
	@scripts/need $(CLANG_PACKAGES)
	clang-22 -O2 -g $(OFFLOAD) examples/walkers/walkers.c -o build/walkers
	OMP_TARGET_OFFLOAD=mandatory build/bin/ferry run build/walkers

install: all
	scripts/install "$$DESTINATION"

dist: all
	rm -rf build/dist
	scripts/dist build/dist

# The packages install while the race detector's build, which needs none of them, goes on.
test:
	@scripts/need gcc libc6-dev
	scripts/need $(TEST_PACKAGES) & go test -vet=off -count=1 -race -skip 'Interleaving|Soak' $(RACY); tested=$$?; wait $$! && exit $$tested
	go test -vet=off -count=1 -tags ferry_yield $$(go list ./... | grep -vE '/(test|ferry|actors|queue|devices/host)$$')
	$(MAKE) all
	go test -vet=off -count=1 -timeout $(if $(SHORT),20m,90m) $(SHORT) ./test

# As test, with the slow ones of packaging, other systems and GPU programs, and the compilers that must be downloaded.
test-all:
	$(MAKE) test SHORT=
	GOGC=1 GOEXPERIMENT=cgocheck2 go test -count=1 -run 'Deep|Registered' .

# Run this whenever a change needs another package: one that was installed by hand hides the gap.
test-fresh:
	scripts/test-fresh

fuzz: build/cuda13/complete build/clang/21/complete
	scripts/fuzz $(FUZZ)

soak: all
	@scripts/need $(CLANG_PACKAGES)
	SOAK=$(SOAK) go test -count=1 -timeout 0 -v -run TestSoak ./internal/construct ./test

lint: build/lint/bin/golangci-lint
	@scripts/need gcc libc6-dev $(CLANG_PACKAGES) clang-format-22 clang-tidy-22 flang-22 shellcheck libopenmpi-dev libtbb-dev libstarpu-dev
	go vet ./...
	build/lint/bin/golangci-lint run
	scripts/lint-c
	shellcheck scripts/* .ci/run test/gpu/run

# Building it from source would take longer than all the tests.
build/lint/bin/golangci-lint:
	micromamba create -q -y --no-deps -p "$$PWD/build/lint" -c conda-forge golangci-lint=2.12.2 >/dev/null

build/clang/%/complete:
	@scripts/need-clang $*

# Debian 12 pairs clang 22 with the libomp of LLVM 19.
build/libomp22/libomp.so.5:
	micromamba create -q -y --no-deps -p "$$PWD/$(@D)/package" -c conda-forge llvm-openmp=22.1.8 >/dev/null
	cp $(@D)/package/lib/libomp.so $@

# The assembler of CUDA 13, whose images differ from those of 12.
build/cuda13/complete:
	micromamba create -q -y -p "$$PWD/$(@D)" -c conda-forge cuda-nvcc-tools=13.2 cuda-cudart-dev_linux-64=13.2 >/dev/null
	mkdir -p $(@D)/include
	ln -sf ../targets/x86_64-linux/include/cuda.h $(@D)/include/
	touch $@

# A simulator is never unloaded, as LLVM closes it while its threads run.
SIMULATOR_FLAGS := -O1 -g -shared -fPIC -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter -Wl,-z,nodelete,-Bsymbolic

build/simulator/libcuda.so.1: $(wildcard test/simulator/*)
	@scripts/need-nvptx
	@mkdir -p $(@D)
	clang-19 $(SIMULATOR_FLAGS) -Wl,-soname,libcuda.so.1 -isystem build/nvptx/cuda/include $(filter %.c,$^) -o $@
	@ln -sf libcuda.so.1 $(@D)/libcuda.so

# AMD's headers are only unpacked, as the real library must not be found.
build/hsa/libhsa-runtime64.so: $(wildcard test/hsa/*)
	@scripts/need-nvptx
	@mkdir -p $(@D)
	cd $(@D) && { [ -d usr ] || { apt-get -qq -o APT::Sandbox::User="$$(id -un)" download libhsa-runtime-dev && dpkg-deb -x ./*.deb .; }; }
	clang-22 $(SIMULATOR_FLAGS) -isystem $(@D)/usr/include $(filter %.c,$^) -o $@

gpu-bundle: all build/simulator/libcuda.so.1 build/clang/19/complete build/clang/21/complete
	scripts/gpu-bundle

# Debian's clang 22 cannot link for a GPU. BENCH holds more flags.
bench-null-gpu: all build/clang/21/complete
	@scripts/need $(CLANG_PACKAGES)
	@scripts/need-nvptx
	build/bin/bench --null-gpu --compiler build/clang/21/cc $(BENCH)

clean:
	rm -rf build
