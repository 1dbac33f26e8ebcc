// Its kernel prints through LLVM's RPC server, as GPU libc does. A simulator runs the x86-64 twin of
// the kernel, so that build has a client of its own, for one lane of one port.
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "call_host.h"

#ifdef TWIN
struct client {
  uint32_t ports;
  atomic_uint *inbox, *outbox;
  struct {
    uint64_t lanes;
    uint32_t opcode;
  } *header;
  uint64_t *packet;
  uint32_t locks[128];
} __llvm_rpc_client;
#pragma omp declare target enter(__llvm_rpc_client)

static uint64_t print(const char *text) {
  const uint32_t write_to_stdout = 'c' << 24 | 2;
  struct client *client = &__llvm_rpc_client;
  client->header->lanes = 1, client->header->opcode = write_to_stdout;
  client->packet[0] = strlen(text);
  memcpy(client->packet + 1, text, strlen(text));
  *client->outbox = !*client->outbox;
  while (*client->inbox != *client->outbox) continue;
  return client->packet[0];
}
#else
#define print(text) (CALL_HOST(), 0)
#endif

int main(void) {
  uint64_t written = 0;
#pragma omp target map(written)
  written += print("at once\n");
#pragma omp target map(written) nowait
  written += print("deferred\n");
#pragma omp taskwait
  printf("%d bytes\n", (int)written);
}
