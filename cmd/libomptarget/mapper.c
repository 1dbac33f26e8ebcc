// go:build linux && amd64

// User-defined mappers are the program's code, so they run here and not under Go.
#include <stdlib.h>

#include "shim.h"

typedef void mapper_function(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name);

// Mappers number MEMBER_OF from this. That field has 16 bits, and ferry only compares it between neighbours.
int64_t __tgt_mapper_num_components(void *handle) {
  const struct ferry_components *list = handle;
  return list->end - list->begin;
}

void __tgt_push_mapper_component(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name) {
  struct ferry_components *list = handle;
  if (list->end == list->limit) {
    size_t count = list->end - list->begin, capacity = count ? 2 * count : 64;
    struct ferry_component *grown = reallocarray(list->begin, capacity, sizeof *grown);
    if (!grown) ferry_die("out of host memory for the %zu components of a mapper", count);
    *list = (struct ferry_components){grown, grown + count, grown + capacity};
  }
  *list->end++ = (struct ferry_component){base, begin, size, type, name};
}

void ferry_expand_mappers(struct ferry_call *call, struct ferry_components *components, uint64_t *ends) {
  const struct ferry_maps *maps = &call->maps;
  components->end = components->begin;
  for (int64_t i = 0; i < maps->count; i++) {
    mapper_function *mapper = (mapper_function *)maps->mappers[i];
    // A section with a negative length or a null address is empty, and a mapper would read it.
    if (mapper && maps->sizes[i] >= 0 && maps->bases[i] && maps->begins[i])
      mapper(components, maps->bases[i], maps->begins[i], maps->sizes[i], maps->types[i],
             maps->names ? maps->names[i] : NULL);
    ends[i] = components->end - components->begin;
  }
  call->components = components->begin;
  call->component_ends = ends;
}
