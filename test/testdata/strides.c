// A step and a lower bound in an outer dimension, which only clang 23 passes in full.
// The records of a char array look the same as earlier compilers' do, but mean other bytes.
#define UPDATE(TYPE)                                                                     \
  do {                                                                                   \
    static TYPE grid[8][6];                                                              \
    _Pragma("omp target data map(to: grid)") {                                           \
      _Pragma("omp target") for (int i = 0; i < 48; i++) grid[i / 6][i % 6] = 1;         \
      _Pragma("omp target update from(grid[2:3:STEP][1:2:3])")                           \
    }                                                                                    \
    for (int row = 0; row < 8; row++)                                                    \
      for (int column = 0; column < 6; column++) {                                       \
        int named = row >= 2 && row < 2 + 3 * STEP && row % STEP == 0 && column % 3 == 1; \
        wrong += grid[row][column] != named;                                             \
      }                                                                                  \
  } while (0)

enum { STEP = __clang_major__ >= 23 ? 2 : 1 };

#ifdef LIB
#define main in_library
#else
int in_library(void);
#endif

int main(void) {
  int wrong = 0;
  UPDATE(char);
  UPDATE(double);
#ifndef LIB
  wrong += in_library();
#endif
  return wrong;
}
