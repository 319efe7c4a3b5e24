package awsdata

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/schema"
)

// ReadEach gives each file to read, and stdin for a name of "-".
func ReadEach(files []string, stdin io.Reader, read func(name string, r io.Reader) error) error {
	for _, name := range files {
		if name == "-" {
			if err := read("standard input", stdin); err != nil {
				return err
			}
			continue
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(read(name, file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// SampleRoute says whose timings are wanted.
type SampleRoute struct {
	// Charter may be nil. Route is one of its own, and otherwise zero.
	Charter *schema.Charter
	Route   schema.NamedRoute
	// Run picks one run of a folder.
	Run string
}

// ReadSamples reads files of timings, ledgers and folders of ledgers.
func ReadSamples(files []string, stdin io.Reader, format SampleFormat, route SampleRoute) (*Samples, error) {
	s := &Samples{}
	var revision string
	if c := route.Charter; c != nil {
		target := route.Route
		revision = c.Envelope().Revision
		format.Model = cmp.Or(format.Model, target.Model)
		if sameModel(format.Model, target.Model) {
			format.profile = target.Profile
		} else if !sameModel(format.Model, target.Profile) {
			s.Assumed = true
			s.Notes.add("the timings are of %s, so for the route's model they are an assumption", format.Model)
		}
	}
	for _, name := range files {
		if !logs.HoldsLedger(name) {
			if err := ReadEach([]string{name}, stdin, func(name string, r io.Reader) error {
				return s.Read(name, r, format)
			}); err != nil {
				return nil, err
			}
			continue
		}
		run, skipped, err := logs.FindOne(name, route.Run)
		if err == nil {
			err = s.AddRun(run, cmp.Or(route.Route.Name, ledger.MainRoute), revision)
		}
		if err != nil {
			return nil, err
		}
		s.Notes = append(s.Notes, skipped...)
	}
	return s, nil
}

// sameModel reports whether two IDs name one model, by whatever routing.
func sameModel(a, b string) bool { return unrouted(calllog.ModelID(a)) == unrouted(calllog.ModelID(b)) }

// unrouted drops the routing from a [calllog.ModelID].
func unrouted(id string) string { return id[len(profilePrefix.FindString(id)):] }
