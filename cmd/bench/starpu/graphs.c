// The twin of graphs.go on StarPU, with its default scheduler and workers.
#include <starpu.h>

#include "../openmp/sampling.h"

enum { TASKS = 1000, WIDTH = 20, MOST_INPUTS = 3 };

static struct node {
  int output, input_count, inputs[MOST_INPUTS];
} graph[TASKS];

static int cell_count;

static void make_stencil(void) {
  cell_count = 2 * WIDTH;
  for (int task = 0; task < TASKS; task++) {
    int row = task / WIDTH % 2 * WIDTH, column = task % WIDTH;
    graph[task] = (struct node){row + column, MOST_INPUTS, {0}};
    for (int i = 0; i < MOST_INPUTS; i++) graph[task].inputs[i] = WIDTH - row + (column + i - 1 + WIDTH) % WIDTH;
  }
}

static void make_tree(void) {
  cell_count = TASKS;
  for (int task = 0; task < TASKS; task++) {
    struct node *node = &graph[task];
    node->output = TASKS - 1 - task;
    for (int child = 2 * node->output + 1; child < TASKS && node->input_count < 2; child++)
      node->inputs[node->input_count++] = child;
  }
}

static uint64_t *cell_in(void *buffer) { return (uint64_t *)STARPU_VARIABLE_GET_PTR(buffer); }

static void mix(void **buffers, void *argument) {
  const struct node *node = argument;
  uint64_t sum = 1;
  for (int i = 0; i < node->input_count; i++) sum += *cell_in(buffers[i + 1]);
  *cell_in(buffers[0]) += sum;
}

static struct starpu_codelet codelet = {.cpu_funcs = {mix}, .nbuffers = STARPU_VARIABLE_NBUFFERS};

static struct starpu_task *submit(struct node *node, starpu_data_handle_t *handles, bool is_awaited) {
  struct starpu_task *task = starpu_task_create();
  task->cl = &codelet, task->cl_arg = node, task->nbuffers = 1 + node->input_count;
  task->handles[0] = handles[node->output], task->modes[0] = STARPU_RW;
  for (int i = 0; i < node->input_count; i++)
    task->handles[i + 1] = handles[node->inputs[i]], task->modes[i + 1] = STARPU_R;
  task->detach = !is_awaited;
  require(!starpu_task_submit(task), "a submission");
  return task;
}

static void *run_graphs(void *argument) {
  struct thread *t = argument;
  uint64_t cells[TASKS] = {0}, expected[TASKS] = {0};
  starpu_data_handle_t handles[TASKS];
  for (int i = 0; i < cell_count; i++)
    starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM, (uintptr_t)&cells[i], sizeof *cells);
  while (more(t)) {
    struct starpu_task *last[WIDTH];
    for (int i = 0; i < TASKS; i++) last[i % WIDTH] = submit(&graph[i], handles, i >= TASKS - WIDTH);
    for (int i = 0; i < WIDTH; i++) require(!starpu_task_wait(last[i]), "a wait");
  }
  for (int i = 0; i < cell_count; i++) starpu_data_unregister(handles[i]);
  for (long i = 0; i < t->ops * TASKS; i++) {
    const struct node *node = &graph[i % TASKS];
    for (int k = 0; k < node->input_count; k++) expected[node->output] += expected[node->inputs[k]];
    expected[node->output]++;
  }
  require(!memcmp(cells, expected, sizeof cells), "the cells");
  return NULL;
}

static void measure(struct thread *threads, int count) { run_on_pthreads(threads, count, run_graphs); }

int main(int argc, char **argv) {
  require(argc > 1, "the arguments: bench starts this program");
  (strcmp(argv[1], "graph-tree") ? make_stencil : make_tree)();
  require(!starpu_init(NULL), "the start of StarPU");
  answer_requests(measure);
  starpu_shutdown();
}
