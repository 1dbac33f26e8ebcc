#include "textflag.h"

// The frame is never used: the check for it is what grows the stack.
TEXT ·Reserve(SB), $600000-0
	RET
