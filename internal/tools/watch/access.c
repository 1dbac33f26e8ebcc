// go:build linux && amd64

// Tells which bytes the x86-64 instruction that has faulted reads or writes. The fault gives only an address.
// Where it does not know, it takes a read for narrow and a write for wide, so that neither raises a false alarm.
#include <string.h>

#include "parts.h"

enum { IS_WRITE = 2, WIDEST = 64 };
enum prefix { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };  // as VEX numbers them
enum map { ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

struct instruction {
  const uint8_t *modrm;
  enum map map;
  enum prefix prefix;
  uint8_t opcode;
  unsigned vector;  // bytes
  bool is_wide, is_short, extends_index, extends_base, is_evex, is_masked, broadcasts;
};

static const uint8_t *read_vex(struct instruction *in, const uint8_t *code) {
  uint8_t escape = *code++;
  in->map = MAP_0F;
  if (escape != 0xc5) {
    in->extends_index = !(*code & 0x40), in->extends_base = !(*code & 0x20), in->map = *code++ & 7;
    in->is_wide = *code & 0x80;
  }
  in->prefix = *code & 3, in->vector = *code++ & 4 ? 32 : 16;
  if (escape != 0x62) return code;
  in->is_evex = true, in->vector = 16 << (*code >> 5 & 3), in->broadcasts = *code & 0x10, in->is_masked = *code & 7;
  return code + 1;
}

static struct instruction read_instruction(const uint8_t *code) {
  static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
  struct instruction in = {.vector = 16};
  for (; memchr(prefixes, *code, sizeof prefixes); code++) {
    if (*code == 0x66) in.is_short = true, in.prefix = in.prefix ? in.prefix : PREFIX_66;
    if (*code == 0xf2 || *code == 0xf3) in.prefix = *code == 0xf2 ? PREFIX_F2 : PREFIX_F3;
  }
  if ((*code & 0xf0) == 0x40) in.is_wide = *code & 8, in.extends_index = *code & 2, in.extends_base = *code++ & 1;
  if (*code == 0xc4 || *code == 0xc5 || *code == 0x62) {
    code = read_vex(&in, code);
  } else if (*code == 0x0f) {
    code++;
    in.map = *code == 0x38 ? MAP_0F38 : *code == 0x3a ? MAP_0F3A : MAP_0F;
    code += in.map != MAP_0F;
  }
  in.opcode = *code, in.modrm = code + 1;
  return in;
}

// What an opcode does with its operand in memory. A width of 0 is unknown.
struct use {
  unsigned width;
  enum { COMPUTES, MOVES, MASKS } kind;
};

static unsigned integer_width(const struct instruction *in) { return in->is_wide ? 8 : in->is_short ? 2 : 4; }

static struct use use_of_integer(const struct instruction *in) {
  unsigned op = in->opcode, width = op & 1 ? integer_width(in) : 1, operation = op >> 3;
  enum { OR = 1, AND = 4 };
  if (op >= 0x80 && op <= 0x83) operation = *in->modrm >> 3 & 7;
  if (op < 0x40 || (op >= 0x80 && op <= 0x83))
    return (struct use){width, operation == OR || operation == AND ? MASKS : COMPUTES};
  switch (op) {
    case 0x88 ... 0x8b:
    case 0xa4 ... 0xa5:
    case 0xaa ... 0xab:
    case 0xc6 ... 0xc7:
      return (struct use){width, MOVES};
    case 0x63:
      return (struct use){4, COMPUTES};
    case 0x69:
    case 0x6b:
    case 0x84 ... 0x87:
    case 0xc0 ... 0xc1:
    case 0xd0 ... 0xd3:
    case 0xf6 ... 0xf7:
    case 0xfe ... 0xff:
      return (struct use){width, COMPUTES};
    default:
      return (struct use){0};
  }
}

static struct use use_of_0f(const struct instruction *in) {
  unsigned word = in->is_wide ? 8 : 4;
  unsigned floats = in->prefix == PREFIX_F3 ? 4 : in->prefix == PREFIX_F2 ? 8 : in->vector;
  unsigned integers = in->prefix ? in->vector : 8;
  switch (in->opcode) {
    case 0x10 ... 0x11:
    case 0x28 ... 0x29:
    case 0x2b:
      return (struct use){floats, in->prefix >= PREFIX_F3 ? COMPUTES : MOVES};
    case 0x12 ... 0x14:
    case 0x16 ... 0x17:
    case 0xd6:
      return (struct use){8, MOVES};
    case 0x2a:
    case 0x6e:
      return (struct use){word, COMPUTES};
    case 0x2c ... 0x2d:
    case 0x51 ... 0x59:
    case 0x5b ... 0x5f:
    case 0xc2:
      return (struct use){floats, COMPUTES};
    case 0x2e ... 0x2f:
      return (struct use){in->prefix ? 8 : 4, COMPUTES};
    case 0x5a:
      return (struct use){in->prefix ? floats : floats / 2, COMPUTES};
    case 0xe6:
      return (struct use){in->prefix == PREFIX_F3 ? in->vector / 2 : in->vector, COMPUTES};
    case 0x6f:
    case 0x7f:
    case 0xe7:
      return (struct use){integers, MOVES};
    case 0x7e:
      return (struct use){in->prefix == PREFIX_F3 ? 8 : word, MOVES};
    case 0x63 ... 0x67:
    case 0x74 ... 0x76:
    case 0xd4 ... 0xd5:
    case 0xd8 ... 0xe0:
    case 0xe8 ... 0xef:
    case 0xf8 ... 0xfe:
      return (struct use){integers, COMPUTES};
    case 0xb0:
    case 0xb6:
    case 0xbe:
    case 0xc0:
      return (struct use){1, COMPUTES};
    case 0xb7:
    case 0xbf:
      return (struct use){2, COMPUTES};
    case 0x90 ... 0x9f:
      return (struct use){1, MOVES};
    case 0xaf:
    case 0xb1:
    case 0xb8:
    case 0xc1:
      return (struct use){integer_width(in), COMPUTES};
    default:
      return (struct use){0};
  }
}

static struct use use_of_0f38(const struct instruction *in) {
  unsigned op = in->opcode, element = in->is_wide ? 8 : 4;
  if (in->prefix != PREFIX_66) return (struct use){0};
  if (op >= 0x96 && op <= 0xbf && op % 16 >= 6)  // fused multiplication, whose odd forms from 9 on are scalar
    return (struct use){op % 16 >= 9 && op & 1 ? element : in->vector, COMPUTES};
  if (op >= 0x37 && op <= 0x40) return (struct use){in->vector, COMPUTES};
  if (op == 0x25 || op == 0x35) return (struct use){in->vector / 2, COMPUTES};
  if (op >= 0x90 && op <= 0x93) return (struct use){element, COMPUTES};  // the fault names one element of a gather
  return (struct use){op == 0x18 || op == 0x58 ? 4 : op == 0x19 || op == 0x59 ? 8 : 0, COMPUTES};
}

static struct use use_of(const struct instruction *in) {
  if (in->is_masked) return (struct use){0};
  if (in->broadcasts) return (struct use){in->is_wide ? 8 : 4, COMPUTES};
  if (in->map == ONE_BYTE) return use_of_integer(in);
  if (in->map == MAP_0F) return use_of_0f(in);
  return in->map == MAP_0F38 ? use_of_0f38(in) : (struct use){0};
}

// Returns where the operand starts. It may be wrong, for an address that is relative or in a segment.
static uintptr_t operand_of(const struct instruction *in, unsigned width, const greg_t *registers) {
  static const int named[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
  const uint8_t *code = in->modrm;
  unsigned mode = *code >> 6, base = *code++ & 7;
  uintptr_t address = 0;
  if (base == HAS_SIB) {
    unsigned index = (*code >> 3 & 7) + 8 * in->extends_index;
    if (index != NO_INDEX) address = (uintptr_t)registers[named[index]] << (*code >> 6);
    base = *code++ & 7;
  }
  if (mode || base != NO_BASE) address += registers[named[base + 8 * in->extends_base]];
  int32_t displacement = 0;
  if (mode == 1) displacement = (int8_t)*code * (int)(in->is_evex ? width : 1);
  if (mode == 2 || (mode == 0 && base == NO_BASE)) memcpy(&displacement, code, sizeof displacement);
  return address + displacement;
}

static bool is_string_move(const struct instruction *in) {
  return in->map == ONE_BYTE && ((in->opcode | 1) == 0xa5 || (in->opcode | 1) == 0xab);
}

struct access ferry_decode(uintptr_t address, const greg_t *registers) {
  struct instruction in = read_instruction((const uint8_t *)registers[REG_RIP]);
  struct use use = use_of(&in);
  bool writes = registers[REG_ERR] & IS_WRITE;
  if (writes && address == (uintptr_t)registers[REG_RSP] - 8 && !(use.kind == MOVES && use.width))  // push or call
    return (struct access){address, address + 8, .writes = true, .is_exact = true};
  if (!use.width) return (struct access){address, address + (writes ? WIDEST : 1), .reads = !writes, .writes = writes};

  bool updates = writes && use.kind != MOVES && (in.map == ONE_BYTE || (in.map == MAP_0F && in.opcode >= 0xb0));
  struct access access = {address,
                          address + use.width,
                          .reads = !writes || updates,
                          .writes = writes,
                          .is_exact = true,
                          .copies = is_string_move(&in) || (use.kind == MOVES && use.width >= 8),
                          .only_masks = use.kind == MASKS && writes};
  if (is_string_move(&in)) {
    enum { GOES_DOWN = 0x400 };
    if (in.prefix == PREFIX_F3 && !(registers[REG_EFL] & GOES_DOWN))
      access.end = address + use.width * lower(registers[REG_RCX], PAGE);
  } else if (address % PAGE == 0) {  // the operand may start on the page before
    uintptr_t begin = operand_of(&in, use.width, registers);
    if (address - begin < use.width)
      access.end = begin + use.width;
    else if (writes)
      access.is_exact = false;
    else
      access.end = address + 1;
  }
  return access;
}
