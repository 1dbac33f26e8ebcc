// Has the variable by which an image of LLVM's GPU libc finds its server.
void *__llvm_libc_rpc_client;
#pragma omp declare target enter(__llvm_libc_rpc_client)

int main(void) {
#pragma omp target
  __llvm_libc_rpc_client = 0;
}
