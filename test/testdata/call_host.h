// CALL_HOST makes an image need LLVM's RPC server, if CALLS_HOST is defined.
#include <stddef.h>

#if defined CALLS_HOST && __clang_major__ < 20  // only its GPU libc has this variable
void *__llvm_libc_rpc_client;
#pragma omp declare target enter(__llvm_libc_rpc_client)
#define CALL_HOST() (__llvm_libc_rpc_client = NULL)
#elif defined CALLS_HOST && (defined __NVPTX__ || defined __AMDGCN__)
unsigned long long __llvm_omp_host_call(void *function, void *data, size_t size);
#define CALL_HOST() __llvm_omp_host_call(NULL, NULL, 0)
#else
#define CALL_HOST() (void)0
#endif
