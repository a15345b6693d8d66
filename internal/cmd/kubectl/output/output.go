// Package output prints the CLI's answers as text, JSON or YAML.
package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/text"
)

// format is the value of --output.
type format string

var formats = []string{"wide", "json", "yaml"}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "string" }

func (f *format) Set(value string) error {
	if !slices.Contains(formats, value) {
		return fmt.Errorf("must be one of %s", strings.Join(formats, ", "))
	}
	*f = format(value)
	return nil
}

// Printer prints an answer in the format that the flags ask for.
type Printer struct {
	genericiooptions.IOStreams
	// NoHeaders leaves the header out of each table.
	NoHeaders bool

	format format
}

// AddFormatFlag adds -o to a command.
func (p *Printer) AddFormatFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(&p.format, "output", "o", "Output format: wide, json or yaml.")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

// IsJSON reports whether -o json was given.
func (p *Printer) IsJSON() bool { return p.format == "json" }

// Print prints a result as JSON or YAML, whose fields scripts rely on, or else calls printText.
func (p *Printer) Print(result any, printText func(*Printer)) error {
	if p.format != "json" && p.format != "yaml" {
		printText(p)
		return nil
	}
	data, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if p.format == "yaml" {
		data, err = yaml.JSONToYAML(data)
		if err != nil {
			return err
		}
	}
	_, err = p.Out.Write(data)
	return err
}

// Line prints one line. Like Table, it escapes what a terminal would take for a command.
func (p *Printer) Line(format string, args ...any) {
	_, _ = fmt.Fprintln(p.Out, text.Clean(fmt.Sprintf(format, args...)))
}

// Section prints a heading and its lines, unless there are none.
func (p *Printer) Section(heading string, lines []string) {
	if len(lines) == 0 {
		return
	}
	p.Line("")
	p.Line("%s", heading)
	for _, line := range lines {
		p.Line("  %s", line)
	}
}

// Table prints rows under a header. The last wideColumns columns are printed only with -o wide.
func (p *Printer) Table(wideColumns int, header []string, rows [][]string) {
	w := printers.GetNewTabWriter(p.Out)
	if !p.NoHeaders {
		rows = append([][]string{header}, rows...)
	}
	for _, row := range rows {
		if p.format != "wide" {
			row = row[:len(row)-wideColumns]
		}
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Clean(cmp.Or(cell, "-"))
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
}

// Warnings prints the reasons that an answer is partial, if there are any.
func (p *Printer) Warnings(warnings []string) {
	p.Section("This answer is partial:", warnings)
}

// Age formats the time from since to now as kubectl does. It is never negative.
func Age(since, now time.Time) string {
	return duration.HumanDuration(max(0, now.Sub(since)))
}

// JoinErrors puts errors on one line, and leaves out those that are nil.
func JoinErrors(errs ...error) (all error) {
	for _, err := range errs {
		if all == nil {
			all = err
		} else if err != nil {
			all = fmt.Errorf("%w; %w", all, err)
		}
	}
	return all
}
