package construct

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/testing/model"
	"github.com/ferry/ferry/mapping"
)

// A twin makes each step both in the model and on a device.
type twin struct {
	model.State
	directive
	stream *actors.Stream
	words  []uint64
	memory func(devices.Addr) *uint64
}

func (r *rig) newTwin(driver devices.Driver) *twin {
	w := &twin{directive: directive{rig: r}, stream: r.newStream(), memory: memoryOf(driver)}
	w.SwapMemo(r.newMemo())
	return w
}

func (w *twin) start(words []uint64) {
	w.State, w.words = model.State{}, words
	clear(words)
	for pointer := model.DataWords + 1; pointer < model.Words; pointer += 2 {
		words[pointer] = uint64(addressOf(words[model.Pointee(pointer):]))
	}
}

func memoryOf(driver devices.Driver) func(devices.Addr) *uint64 {
	fake, isFake := driver.(*fakedevice.Driver)
	return func(address devices.Addr) *uint64 {
		if !isFake {
			return raw.Pointer[uint64](address)
		}
		bytes, err := fake.Memory(address, 8)
		if err != nil {
			panic(err)
		}
		return (*uint64)(unsafe.Pointer(&bytes[0]))
	}
}

// lower makes the rows of a step as clang does.
func (w *twin) lower(step *model.Step) {
	var rows []mapping.Row
	mapped := map[int][]mapping.Row{}
	for _, it := range step.Items {
		var t mapping.Type
		for bit, has := range map[mapping.Type]bool{mapping.To: it.To, mapping.From: it.From, mapping.Always: it.Always, mapping.Delete: it.Delete} {
			if has {
				t |= bit
			}
		}
		item := section(t|mapping.TargetParam, w.words[it.First:][:it.Len])
		item.Base = addressOf(w.words)
		if rows = append(rows, item); !it.Deep {
			continue
		}
		components := []mapping.Row{section(0, w.words[it.First:][:it.Len])}
		for node := it.First; node < it.First+it.Len; node += 2 {
			data := section(t&toFrom|mapping.PtrAndObj, w.words[model.Pointee(node+1):][:model.PointeeWords])
			data.Base = addressOf(w.words[node+1:])
			components = append(components, section(t&toFrom, w.words[node:][:2]), data)
		}
		mapped[len(rows)-1] = components
	}
	w.prepare(mapping.Directive(step.Kind), rows, mapped)
	w.Kernel = fakedevice.Kernel(func(launch *devices.Launch) error {
		for i, it := range step.Items {
			at := func(word int) *uint64 { return w.memory(devices.Addr(launch.Args[i]) + devices.Addr(8*word)) }
			for _, word := range model.Values(step.Items[i : i+1]) {
				*at(word)++
			}
			for _, pointer := range step.Follows {
				if it.First <= pointer && pointer < it.First+it.Len {
					*w.memory(devices.Addr(*at(pointer)))++
				}
			}
		}
		return nil
	})
}

func (w *twin) step(step *model.Step, submit bool) error {
	isPartial := w.IsPartial(step)
	if isPartial && (step.Kind == model.Exit || step.Kind == model.Update) {
		return nil // unspecified
	} else if !isPartial {
		w.Apply(step)
	}
	if step.Kind == model.Write {
		for _, word := range model.Values(step.Items) {
			w.words[word] = uint64(w.Host[word])
		}
		return nil
	}
	var err error
	if w.lower(step); submit {
		err = w.rig.device.Submit(w).Wait()
	} else {
		err = w.stream.Run(w)
	}
	if errors.Is(err, errInjected) || errors.Is(err, ErrExtension) != isPartial || err != nil && !isPartial {
		return errors.Join(fmt.Errorf("step %+v, partial %v", step, isPartial), err)
	}
	return w.compare()
}

var errInjected = errors.New("injected")

func (w *twin) compare() error {
	for word, want := range w.Host {
		if model.IsPointer(word) {
			want = int(addressOf(w.words[model.Pointee(word):]))
		}
		if want != model.Unknown && uint64(want) != w.words[word] {
			return fmt.Errorf("the host's word %d is %d, not %d", word, w.words[word], want)
		}
		m, e := w.At(word), w.rig.device.Table().At(addressOf(w.words[word:]))
		if m == nil || e == nil {
			if m != nil || e != nil {
				return fmt.Errorf("word %d is mapped in the model: %v", word, m != nil)
			}
			continue
		}
		if e.State().Dynamic() != m.Count || e.Range().Begin != addressOf(w.words[m.First:]) || e.Range().Size() != uint64(8*len(m.Device)) {
			return fmt.Errorf("word %d has the count %d in %v, not %+v", word, e.State().Dynamic(), e.Range(), m)
		}
		if got, want := *w.memory(e.Translate(addressOf(w.words[word:]))), w.onDevice(m, word); want != model.Unknown && got != uint64(want) {
			return fmt.Errorf("the device's word %d is %d, not %d", word, got, want)
		}
	}
	return nil
}

func (w *twin) onDevice(m *model.Mapping, word int) int {
	if !model.IsPointer(word) {
		return m.Device[word-m.First]
	}
	switch pointee, wasAttached := m.Attached[word]; {
	case !wasAttached:
		return int(w.words[word])
	case pointee != nil && pointee == w.At(model.Pointee(word)):
		address, _ := w.rig.device.Translate(mapping.HostAddr(w.words[word]))
		return int(address)
	}
	return model.Unknown
}

func (w *twin) deleteAll() error {
	var rows []mapping.Row
	for word := range w.words {
		rows = append(rows, section(mapping.Delete, w.words[word:][:1]))
	}
	w.prepare(mapping.ExitData, rows, nil)
	return w.stream.Run(w)
}

// dawdle makes a driver's queues overtake one another.
func dawdle(fakedevice.Step) error {
	for range rand.IntN(4) {
		runtime.Gosched()
	}
	return nil
}

func TestRandomConstructsMatchTheModel(t *testing.T) {
	for _, driver := range []devices.Driver{spoiling{host.New(0)}, &fakedevice.Driver{Before: dawdle, Forgetful: true}} {
		r := newRig(t, driver)
		w, words := r.newTwin(driver), r.words(2*model.Words+64)
		rapid.Check(t, func(t *rapid.T) {
			below := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "") }
			w.start(words[below(64):][:model.Words]) // across any boundary of a shard
			defer func() { require.NoError(t, w.deleteAll()) }()
			for range 20 + below(80) {
				step := w.Draw(below)
				for range 1 + below(8)/5*3 { // the entries of a step that repeats are kept
					t.Logf("%+v", step)
					w.isListed = below(6) == 0
					require.NoError(t, w.step(step, below(4) == 0))
				}
			}
		})
		r.requireNothingMapped()
	}
}
