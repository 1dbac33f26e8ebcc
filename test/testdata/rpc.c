// Calls the host as LLVM's GPU libc does.
#include <stddef.h>

#if __clang_major__ < 20  // only that library has this variable
void *__llvm_libc_rpc_client;
#pragma omp declare target enter(__llvm_libc_rpc_client)
#define CALL_HOST() (__llvm_libc_rpc_client = NULL)
#elif defined __NVPTX__
unsigned long long __llvm_omp_host_call(void *function, void *data, size_t size);
#define CALL_HOST() __llvm_omp_host_call(NULL, NULL, 0)
#else
#define CALL_HOST() (void)0
#endif

int main(void) {
#pragma omp target
  CALL_HOST();
}
