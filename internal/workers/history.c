#include "history.h"

enum { SITE_BITS = 13, NEIGHBOURS = 8 };
static struct ferry_site sites[(1 << SITE_BITS) + NEIGHBOURS];

struct ferry_site *ferry_site_of(uintptr_t code) {
  struct ferry_site *first = &sites[code * 0x9e3779b97f4a7c15 >> (64 - SITE_BITS)], *site = first;
  while (site->code != code && site->code && site < first + NEIGHBOURS) site++;
  if (site->code != code) {
    site->code = code;
    site->cost = site->leisure = 0;
    site->traits = 0;
  }
  return site;
}
