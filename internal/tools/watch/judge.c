// go:build linux && amd64

// Decides, as an access happens, whether it is a mistake. check/mirror.go explains the copies that it compares.
#include <stdio.h>
#include <string.h>

#include "parts.h"

enum { CELL = 8, WORD = 4 };
enum { LARGEST_ELEMENT = 128, LONGEST_STRING_TAIL = 1024 };  // bytes
static const uint32_t poison = 0xfff7dead;                   // as in package check

// A mapping's bytes, and a range of offsets in them.
struct view {
  const uint8_t *host, *device;
  uint8_t *on_host, *on_device, *stale;
  size_t size, begin, end;
  uintptr_t origin;  // the address of offset 0 on the side in question
  bool is_held;
};

// The device's copy may be closed for a kernel while the host's is judged. A cell can reach into the next page.
static uintptr_t held_begin(const struct view *v) { return (uintptr_t)v->device + v->begin - lower(v->begin, CELL); }
static uintptr_t held_end(const struct view *v) { return (uintptr_t)v->device + lower(v->end + CELL, v->size); }

static struct view open_view(const struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  const struct ferry_watch *w = side->watch;
  uintptr_t origin = side->role == FERRY_HOST_SIDE ? side->begin : w->data;
  struct view v = {(uint8_t *)w->host.begin, (uint8_t *)w->data,  (uint8_t *)w->on_host,
                   (uint8_t *)w->on_device,  (uint8_t *)w->stale, w->size,
                   .origin = origin};
  v.begin = lower(higher(begin, origin) - origin, v.size), v.end = lower(higher(end, origin) - origin, v.size);
  v.is_held = side->role == FERRY_HOST_SIDE && w->device.claims && ferry_hold(held_begin(&v), held_end(&v));
  return v;
}

static void close_view(const struct view *v) {
  if (v->is_held) ferry_release(held_begin(v), held_end(v));
}

// Compares the cell around an offset, as far as it lies on the offset's page, since the next may be closed.
static bool is_same_cell(const struct view *v, const uint8_t *now, const uint8_t *before, size_t offset) {
  uintptr_t page = page_of((uintptr_t)now + offset), cell = (uintptr_t)now + offset - offset % CELL;
  size_t begin = higher(cell, page) - (uintptr_t)now;
  size_t end = lower(lower(cell + CELL, page + PAGE) - (uintptr_t)now, v->size);
  return !memcmp(now + begin, before + begin, end - begin);
}

static bool is_newer_on_device(const struct view *v, size_t offset) {
  return v->device[offset] != v->on_device[offset] && v->device[offset] != v->on_host[offset];
}

static bool is_stale(const struct view *v, size_t offset) {
  return v->stale[offset / CELL] >> offset % CELL & 1 && is_same_cell(v, v->device, v->on_device, offset);
}

// Words are aligned in memory.
static bool is_poison(const struct view *v, uintptr_t word) {
  return word >= v->origin && word + WORD <= v->origin + v->size && *(const uint32_t *)word == poison;
}

// Padding is a lone word in the second half of a cell, and recurs in an array. Any other unfilled word is data.
static bool may_be_padding(const struct view *v, uintptr_t word) {
  if (word % CELL == 0 || is_poison(v, word + WORD)) return false;
  bool recurs = v->size <= LARGEST_ELEMENT;
  for (size_t distance = CELL; distance <= LARGEST_ELEMENT; distance += CELL)
    recurs |= is_poison(v, word - distance) || is_poison(v, word + distance);
  return recurs;
}

static bool is_text(uint8_t byte) { return byte >= ' ' && byte <= '~'; }

// Reports whether unfilled bytes follow text and its terminator, as they do in a buffer for a string.
static bool may_follow_a_string(const struct view *v, uintptr_t word) {
  uintptr_t first = higher(v->origin, word - LONGEST_STRING_TAIL), at = word;
  while (at > first && ((const uint8_t *)at)[-1] == (uint8_t)(poison >> (at - 1) % WORD * 8)) at--;
  const uint8_t *after = (const uint8_t *)at;
  return at >= first + 2 && !after[-1] && is_text(after[-2]) &&
         (at % WORD || (is_text(after[-3]) && is_text(after[-4])));
}

// Returns the first word of poison from an address to the view's end, or 0.
static uintptr_t next_poison(const struct view *v, uintptr_t from) {
  for (uintptr_t word = from & -(uintptr_t)WORD; word < v->origin + v->end; word += WORD)
    if (is_poison(v, word)) return word;
  return 0;
}

static uintptr_t first_unfilled(const struct view *v, const struct access *access) {
  uintptr_t word = access->only_masks ? 0 : next_poison(v, v->origin + v->begin);
  if (!word || !access->copies) return word;
  // The bytes around a word tell whether it may be copied, and the pages next to this one may be closed.
  uintptr_t begin = higher(v->origin, word - LONGEST_STRING_TAIL);
  uintptr_t end = v->origin + lower(v->end + LARGEST_ELEMENT + WORD, v->size);
  bool is_held = ferry_hold(begin, end);
  while (word && (may_be_padding(v, word) || may_follow_a_string(v, word))) word = next_poison(v, word + WORD);
  if (is_held) ferry_release(begin, end);
  return word;
}

static bool sight(struct ferry_sighting *sighting, enum ferry_sighting_kind kind, uintptr_t address) {
  sighting->kind = kind, sighting->address = address;
  return true;
}

static bool judge_host(const struct view *v, const struct access *access, bool has_unfilled, struct ferry_sighting *s) {
  for (size_t i = v->begin; access->reads && i < v->end; i++)
    if (is_newer_on_device(v, i) && is_same_cell(v, v->host, v->on_host, i))
      return sight(s, FERRY_HOST_READS_OLD, v->origin + i);
  uintptr_t unfilled = access->reads && has_unfilled ? first_unfilled(v, access) : 0;
  if (unfilled) return sight(s, FERRY_HOST_READS_UNFILLED, unfilled);
  // The host may write what it had, which no comparison would show.
  for (size_t i = v->begin; access->writes && i < v->end; i++) {
    if (access->is_exact && is_newer_on_device(v, i)) v->stale[i / CELL] |= 1 << i % CELL;
    v->on_device[i] = v->device[i];
  }
  return false;
}

static bool judge_device(const struct view *v, const struct access *access, struct ferry_sighting *s) {
  uintptr_t unfilled = access->reads ? first_unfilled(v, access) : 0;
  if (unfilled) return sight(s, FERRY_READS_UNFILLED, unfilled);
  for (size_t i = v->begin; v->stale && i < v->end; i++) {
    if (access->reads && is_stale(v, i)) return sight(s, FERRY_READS_STALE, v->origin + i);
  }
  for (size_t i = v->begin; v->stale && access->writes && i < v->end; i++) {
    if (access->is_exact && v->stale[i / CELL] >> i % CELL & 1) v->on_device[i] = v->on_host[i];
    v->stale[i / CELL] &= ~(1 << i % CELL);
  }
  return false;
}

// An image reads these from the executable, whose data they then are.
static bool is_standard_stream(uintptr_t address) {
  return address == (uintptr_t)&stdin || address == (uintptr_t)&stdout || address == (uintptr_t)&stderr;
}

bool ferry_judge(struct ferry_side *side, const struct access *access, struct ferry_sighting *sighting) {
  const struct ferry_watch *w = side->watch;
  if (access->begin >= side->end || access->end <= side->begin) return false;
  sighting->watch = w->id;
  if (side->role == FERRY_POINTEE)
    return !is_standard_stream(access->begin) &&
           sight(sighting, FERRY_FOLLOWS_POINTER, higher(access->begin, side->begin));
  if (side->role == FERRY_DEVICE_SIDE && (access->reads || access->is_exact) &&
      (access->begin >= w->data + w->size || access->end <= w->data))
    return sight(sighting, FERRY_LEAVES_BLOCK, access->begin);
  struct view v = open_view(side, access->begin, lower(access->end, page_of(access->begin) + PAGE));
  bool is_mistake =
      v.begin < v.end && (side->role == FERRY_HOST_SIDE ? judge_host(&v, access, w->has_unfilled_host, sighting)
                                                        : judge_device(&v, access, sighting));
  close_view(&v);
  if (is_mistake) sighting->element = access->end - access->begin <= CELL ? v.origin + v.begin : sighting->address;
  return is_mistake;
}

static bool has_poison(const struct view *v) {
  uintptr_t word = (v->origin + v->begin + WORD - 1) & -(uintptr_t)WORD;
  for (uintptr_t last = (v->origin + v->end) & -(uintptr_t)WORD; last > word; last -= WORD)
    if (((const uint32_t *)last)[-1] == poison) return true;  // kernels fill from the front
  return false;
}

static bool has_newer_on_device(const struct view *v) {
  for (size_t end = v->end, begin; end > v->begin; end = begin) {
    begin = end - lower(end - v->begin, 8UL * CELL);
    if (!memcmp(v->device + begin, v->on_device + begin, end - begin)) continue;
    for (size_t i = begin; i < end; i++)
      if (is_newer_on_device(v, i)) return true;
  }
  return false;
}

static bool has_stale(const struct view *v) {
  for (size_t cell = (v->end + CELL - 1) / CELL; v->stale && cell > v->begin / CELL; cell--)
    if (v->stale[cell - 1]) return true;
  return false;
}

bool ferry_has_suspects(struct ferry_side *side, uintptr_t page) {
  if (side->role == FERRY_POINTEE) return true;
  struct view v = open_view(side, page, page + PAGE);
  bool has = side->role == FERRY_HOST_SIDE
                 ? has_newer_on_device(&v) || (side->watch->has_unfilled_host && has_poison(&v))
                 : (side->watch->watches_guards && v.end - v.begin < PAGE) || has_poison(&v) || has_stale(&v);
  close_view(&v);
  return has;
}

bool ferry_has_stale(const struct ferry_side *side, uintptr_t page) {
  if (side->role != FERRY_DEVICE_SIDE) return false;
  struct view v = open_view(side, page, page + PAGE);
  return has_stale(&v);
}

void ferry_abandon(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  for (uintptr_t page = page_of(begin); side->role != FERRY_POINTEE && page < end; page += PAGE) {
    if (!state_of(side, page)->is_closed) continue;
    struct view v = open_view(side, page, page + PAGE);
    if (side->role == FERRY_HOST_SIDE)
      memcpy(v.on_device + v.begin, v.device + v.begin, v.end - v.begin);
    else if (v.stale && v.begin < v.end)
      memset(v.stale + v.begin / CELL, 0, (v.end + CELL - 1) / CELL - v.begin / CELL);
    close_view(&v);
  }
  ferry_open_side(side, begin, end);
}
