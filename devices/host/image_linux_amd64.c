// go:build cgo

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#include "image.h"

void *ferry_open_image(const char *path, char *problem, size_t capacity) {
  void *image = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!image) (void)snprintf(problem, capacity, "%s", dlerror());
  return image;
}

uintptr_t ferry_find_symbol(void *image, const char *name) {
  void *address = dlsym(image, name);
  if (!address) (void)dlerror();  // the program's next dlerror must not report ours
  return (uintptr_t)address;
}

int ferry_close_image(void *image) { return dlclose(image); }

static struct link_map *record_of(void *library) {
  struct link_map *record = NULL;
  (void)dlinfo(library, RTLD_DI_LINKMAP, (void *)&record);  // it fails only for a bad handle
  return record;
}

uintptr_t ferry_image_base(void *image) { return record_of(image)->l_addr; }

void *ferry_library_named(const char *name) {
  void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) {
    (void)dlerror();
    return NULL;
  }
  void *record = record_of(library);
  dlclose(library);
  return record;
}

void *ferry_library_at(uintptr_t address) {
  Dl_info info;
  void *record = NULL;
  return dladdr1((void *)address, &info, &record, RTLD_DL_LINKMAP) ? record : NULL;
}

const char *ferry_library_path(void *library) { return ((struct link_map *)library)->l_name; }

uintptr_t ferry_find_in_library(void *library, const char *name) {
  void *handle = dlopen(ferry_library_path(library), RTLD_LAZY | RTLD_NOLOAD);
  uintptr_t address = handle ? ferry_find_symbol(handle, name) : 0;
  if (handle) dlclose(handle);
  return address;
}
