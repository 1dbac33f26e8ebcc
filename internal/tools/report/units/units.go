// Package units writes quantities for people.
package units

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
)

// Time writes nanoseconds with three digits.
func Time[N uint64 | int64 | float64](nanoseconds N) string {
	return scaled(float64(nanoseconds), 1000, " ns", " µs", " ms", " s")
}

// Bytes writes a size with three digits.
func Bytes(size uint64) string {
	return scaled(float64(size), 1024, " B", " KiB", " MiB", " GiB", " TiB")
}

// Count writes a number with three digits.
func Count(n float64) string { return scaled(n, 1000, "", "k", "M", "G") }

func scaled(value, step float64, units ...string) string {
	for ; value >= 999.5 && len(units) > 1; units = units[1:] {
		value /= step
	}
	if value >= 999.5 {
		return fmt.Sprintf("%.0f%s", value, units[0])
	}
	return strconv.FormatFloat(value, 'g', 3, 64) + units[0]
}

// WriteColumns writes text whose cells end in tabs, aligned.
func WriteColumns(out io.Writer, text string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}
