//go:build linux && amd64

package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testing/explore"
	"github.com/ferry/ferry/internal/testing/model"
)

const generatedStart = `#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
typedef struct { long value, *p; } node;
#pragma omp declare mapper(deep: node n) map(n, n.p[0:3])
static long common[8] = {1};
static void check(int thread, int step, long *d, node *s, const long *want, unsigned long present) {
  for (int w = 0; w < 32; w++) {
    long *word = w < 24 ? d + w : (long *)s + w - 24, value = w >= 24 && w % 2 ? (long)(d + (w - 24) / 2 * 4) : want[w];
    if ((value != -1 && *word != value) || !omp_target_is_present(word, 0) != !(present >> w & 1))
      fprintf(stderr, "thread %d, step %d, word %d: %ld, not %ld, or wrongly present\n", thread, step, w, *word, value), _Exit(1);
  }
}
`

func wordInC(word int) string {
	if word < model.DataWords {
		return fmt.Sprintf("d[%d]", word)
	}
	return fmt.Sprintf("s[%d].value", (word-model.DataWords)/2)
}

func clauseInC(kind model.Kind, it model.Item) string {
	section, modifiers := fmt.Sprintf("d[%d:%d]", it.First, it.Len), ""
	if it.First >= model.DataWords {
		section = fmt.Sprintf("s[%d:%d]", (it.First-model.DataWords)/2, it.Len/2)
	}
	if it.Deep {
		modifiers = "mapper(deep), "
	}
	if it.Always {
		modifiers += "always, "
	}
	direction := map[[2]bool]string{{true, false}: "to", {false, true}: "from", {true, true}: "tofrom"}[[2]bool{it.To, it.From}]
	switch {
	case kind == model.Update:
		return fmt.Sprintf(" %s(%s%s)", direction, strings.Replace(modifiers, ",", ":", 1), section)
	case it.Delete:
		direction = "delete"
	case kind == model.Exit:
		direction = cmp.Or(direction, "release")
	}
	return fmt.Sprintf(" map(%s%s: %s)", modifiers, cmp.Or(direction, "alloc"), section)
}

func writeStep(text *strings.Builder, state *model.State, step *model.Step) {
	if step.Kind == model.Write {
		for _, word := range model.Values(step.Items) {
			fmt.Fprintf(text, "%s = %d;\n", wordInC(word), state.Host[word])
		}
		return
	}
	text.WriteString("#pragma omp target" + []string{" enter data", " exit data", " update", " map(to: common)"}[step.Kind])
	for _, it := range step.Items {
		text.WriteString(clauseInC(step.Kind, it))
	}
	if text.WriteString("\n"); step.Kind == model.Target {
		text.WriteString("{ ")
		for _, word := range model.Values(step.Items) {
			fmt.Fprintf(text, "%s += common[0]; ", wordInC(word))
		}
		for _, pointer := range step.Follows {
			fmt.Fprintf(text, "s[%d].p[0]++; ", (pointer-model.DataWords)/2)
		}
		text.WriteString("}\n")
	}
}

// generate writes a program whose threads each play a random script, and check themselves against the model.
func generate(random *rand.Rand, threads, steps int) string {
	var text strings.Builder
	text.WriteString(generatedStart)
	for thread := range threads {
		fmt.Fprintf(&text, "static void *script%d(void *unused) {\nlong *d = calloc(24, 8); node *s = calloc(4, 16);\n", thread)
		text.WriteString("for (int i = 0; i < 4; i++) s[i].p = d + 4 * i;\n")
		var state model.State
		for number := range steps {
			step := state.Draw(random.IntN)
			// A directive names each array once: clang takes two sections of one for an overlap.
			first := step.Items[0]
			step.Items = append(step.Items[:1], slices.DeleteFunc(step.Items[1:], func(it model.Item) bool {
				return it.First < model.DataWords == (first.First < model.DataWords)
			})...)
			if step.Items = step.Items[:min(len(step.Items), 2)]; state.IsPartial(step) {
				continue
			}
			state.Apply(step)
			writeStep(&text, &state, step)
			var present uint64
			for word := range model.Words {
				if state.At(word) != nil {
					present |= 1 << word
				}
			}
			want := strings.ReplaceAll(strings.Trim(fmt.Sprint(state.Host), "[]"), " ", ",")
			fmt.Fprintf(&text, "check(%d, %d, d, s, (long[]){%s}, %#x);\n", thread, number, want, present)
		}
		text.WriteString("return NULL;\n}\n")
	}
	text.WriteString("int main(void) {\npthread_t t[99];\n")
	for thread := range threads {
		fmt.Fprintf(&text, "pthread_create(t + %d, NULL, script%[1]d, NULL);\n", thread)
	}
	fmt.Fprintf(&text, "for (int i = 0; i < %d; i++) pthread_join(t[i], NULL);\n}\n", threads)
	return text.String()
}

func TestGeneratedProgramsMatchTheModel(t *testing.T) {
	t.Parallel()
	source := filepath.Join(t.TempDir(), "generated.c")
	require.NoError(t, os.WriteFile(source, []byte(generate(rand.New(rand.NewPCG(explore.Seed(t), 0)), 8, 150)), 0o600))
	program := compile(t, source, "-O0", "-g0")
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(filepath.Dir(program))) })
	for range 5 {
		onFerry(t, nil, program).requireSuccess(t)
	}
}

func TestSoak(t *testing.T) {
	t.Parallel()
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "1s"))
	require.NoError(t, err, "SOAK is a time such as 10m")
	command := exec.CommandContext(t.Context(), compile(t, "testdata/soak.c"), fmt.Sprint(length.Seconds()))
	command.Env, command.Stderr = append(cleanEnvironment(), "LD_LIBRARY_PATH="+built(t, "lib"), "OMP_TARGET_OFFLOAD=mandatory"), os.Stderr
	output, err := command.Output()
	require.NoError(t, err)
	waves := strings.Split(strings.TrimSpace(string(output)), "\n")
	var peaks [2][3]int // of each half
	for i, wave := range waves {
		var now [3]int
		_, err := fmt.Sscan(wave, &now[0], &now[1], &now[2])
		require.NoError(t, err)
		for k, half := 0, &peaks[2*i/len(waves)]; k < len(now); k++ {
			half[k] = max(half[k], now[k])
		}
	}
	t.Logf("%d waves; the peaks of resident KiB, threads and descriptors in each half: %v", len(waves), peaks)
	for k := 0; k < 3 && length >= time.Minute; k++ { // before that, pools are still filling
		assert.LessOrEqual(t, peaks[1][k], peaks[0][k]*11/10+[]int{8 << 10, 8, 0}[k], "resource %d grows", k)
	}
}
