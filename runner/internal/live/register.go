package live

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cutoff/cutoff/schema"
)

// Start is one line of the register beside the charter, which remembers each
// exercise wherever its folder is, and after that folder is gone.
type Start struct {
	Version int       `json:"version"`
	Grant   string    `json:"grant"`
	Folder  string    `json:"folder"`
	Time    time.Time `json:"time"`
	// Used is in a plan only, and nil if the folder no longer tells.
	Used *Cost `json:"used,omitempty"`
}

func registerOf(c *schema.Charter) string { return DefaultFolder(c.File) + ".started" }

// grantOf stays the same when the caps or the workload are edited. A rehearsal uses up no real grant.
func grantOf(x *schema.Exercise) string {
	return digest(x.Invoke.Account, x.Invoke.Region, x.Expires.UTC(), x.Endpoint == "")
}

// starts lists the exercises under the charter's grant, oldest first.
func starts(c *schema.Charter) (found []Start, err error) {
	data, err := os.ReadFile(registerOf(c))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, line := range bytes.Split(data, []byte{'\n'}) {
		var s Start
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else if json.Unmarshal(line, &s) != nil || s.Version != version {
			return nil, fmt.Errorf("%s:%d: not the start of an exercise, in version %d", registerOf(c), i+1, version)
		}
		if s.Grant == grantOf(c.Exercise) {
			found = append(found, s)
		}
	}
	return found, nil
}

// register adds the exercise to the register. Of two starts that race, one sees the other.
func (p *Plan) register() (err error) {
	c := p.options.Charter
	own := Start{Version: version, Grant: grantOf(c.Exercise), Time: time.Now().UTC()}
	if own.Folder, err = filepath.Abs(p.Folder); err != nil {
		return err
	}
	// A resumption is news only under a renewed grant.
	all, err := starts(c)
	if err != nil || p.past != nil && slices.ContainsFunc(all, func(s Start) bool { return s.Folder == own.Folder }) {
		return err
	}
	f, err := os.OpenFile(registerOf(c), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(json.NewEncoder(f).Encode(own), f.Sync(), f.Close())
	}
	if err != nil {
		return fmt.Errorf("the start cannot be registered beside the charter: %w", err)
	}
	if all, err = starts(c); err != nil || p.past != nil {
		return err
	}
	if place := slices.IndexFunc(all, func(s Start) bool { return s.Time.Equal(own.Time) && s.Folder == own.Folder }); place >= 0 {
		all = all[:place]
	}
	return p.unspent(all)
}

func (p *Plan) unspent(earlier []Start) error {
	if len(earlier) == 0 || p.options.FreshCaps {
		return nil
	}
	return fmt.Errorf("this grant was already drawn on, in %s, and a new start would count its caps from zero: resume that exercise, or give --fresh-caps if %s has approved them again",
		earlier[len(earlier)-1].Folder, p.options.Charter.Exercise.Invoke.Approver)
}
