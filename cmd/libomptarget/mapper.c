// go:build linux && amd64

// User-defined mappers are the program's code, so they run here and not under Go.
#include <stdlib.h>

#include "shim.h"

typedef void mapper_function(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name);

// Mappers use the count only to number MEMBER_OF, which has 16 bits and which
// ferry does not need. A constant cannot overflow it.
int64_t __tgt_mapper_num_components(void *handle) { return 0; }

void __tgt_push_mapper_component(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name) {
  struct ferry_components *list = handle;
  if (list->count == list->capacity) {
    list->capacity = list->capacity ? 2 * list->capacity : 64;
    struct ferry_component *grown = reallocarray(list->items, list->capacity, sizeof *grown);
    if (!grown) ferry_die("out of host memory for the %zu components of a mapper", list->count);
    list->items = grown;
  }
  list->items[list->count++] = (struct ferry_component){base, begin, size, type, name};
}

void ferry_expand_mappers(struct ferry_call *call, struct ferry_components *components, uint64_t *ends) {
  const struct ferry_maps *maps = &call->maps;
  components->count = 0;
  for (int64_t i = 0; i < maps->count; i++) {
    mapper_function *mapper = (mapper_function *)maps->mappers[i];
    // A mapper would walk all of memory for a negative length. Go reports it.
    if (mapper && maps->sizes[i] >= 0)
      mapper(components, maps->bases[i], maps->begins[i], maps->sizes[i], maps->types[i],
             maps->names ? maps->names[i] : NULL);
    ends[i] = components->count;
  }
  call->components = components->items;
  call->component_ends = ends;
}
