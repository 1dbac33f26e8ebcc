# Run `make` to build, `make demo` to see it work and `make test` to test it.
SONAME := libomptarget.so.22.1
LIBRARY := build/lib/$(SONAME)
OFFLOAD := -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
CLANG_PACKAGES := clang-22 clang-tools-22 libomp-22-dev liboffload-22-dev
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

# The linker finds exports.map through the package's -L flag. The references to
# libomp are weak, hence --no-as-needed.
LINK_FLAGS := -Wl,-soname,$(SONAME),--version-script=exports.map,--no-as-needed -l:libomp.so.5

# Go sends no signals, leaves room on its stacks for the program's handlers, and keeps no file open.
GUEST := asyncpreemptoff=1,gcshrinkstackoff=1,containermaxprocs=0,updatemaxprocs=0

.PHONY: all library tools demo test lint gpu-bundle clean
all: library tools

library:
	@scripts/need gcc libc6-dev libomp-22-dev
	@find build/lib -name $(SONAME) ! -newer cmd/libomptarget/exports.map -delete 2>/dev/null || true
	CGO_ENABLED=1 go build -buildmode=c-shared -trimpath -tags netgo,osusergo \
	  -ldflags "-X runtime.godebugDefault=$(GUEST) -extldflags '$(LINK_FLAGS)'" \
	  -o $(LIBRARY) ./cmd/libomptarget
	@rm -f build/lib/*.h
	@ln -sf $(SONAME) build/lib/libomptarget.so
	@ln -sf $(SONAME) build/lib/libomptarget.so.19.1
	@ln -sf $(SONAME) build/lib/libferry-omptarget.so

tools:
	go build -trimpath -o build/bin/ ./cmd/ferry ./cmd/bench

demo: all
	@scripts/need $(CLANG_PACKAGES)
	clang-22 -O2 -g $(OFFLOAD) examples/walkers/walkers.c -o build/walkers
	OMP_TARGET_OFFLOAD=mandatory build/bin/ferry run build/walkers

test: all
	@scripts/need $(CLANG_PACKAGES) libstdc++-12-dev clang-19 clang-tools-19 libomp5-19 flang-22 gdb
	go test -race -count=1 ./...
	GOGC=1 GOEXPERIMENT=cgocheck2 go test -count=1 -run TestDeep .

lint:
	@scripts/need gcc libc6-dev $(CLANG_PACKAGES) clang-format-22 clang-tidy-22 flang-22 shellcheck
	go vet ./...
	go run $(GOLANGCI_LINT) run
	scripts/lint-c
	shellcheck scripts/* .ci/run test/gpu/run

# What clang 19 links against. A host device takes nothing from the GPU runtime, but the link names it.
build/llvm19:
	mkdir -p $@
	ln -s /usr/lib/llvm-19/lib/libomptarget.so.19.1 $@/libomptarget.so
	ln -s /usr/lib/llvm-22/lib/libomp.so $@/libomp.so
	echo '!<arch>' >$@/libomptarget.devicertl.a

build/simulator/libcuda.so.1: $(wildcard test/simulator/*)
	@scripts/need-nvptx
	@mkdir -p $(@D)
	clang-19 -O1 -g -shared -fPIC -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter -Wl,-Bsymbolic,-soname,libcuda.so.1 \
	  -isystem build/nvptx/cuda/include $(filter %.c,$^) -o $@
	@ln -sf libcuda.so.1 $(@D)/libcuda.so

gpu-bundle: all build/simulator/libcuda.so.1
	scripts/gpu-bundle

clean:
	rm -rf build
