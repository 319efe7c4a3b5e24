// Package starter writes a first charter and script.
package starter

import (
	"bytes"
	"cmp"
	_ "embed" // for the two files
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"text/template"
	"time"

	"github.com/cutoff/cutoff/schema"
)

var (
	//go:embed charter.cue.tmpl
	charterTemplate string
	//go:embed retry.txtar
	script []byte
)

// Numbers are what a user can set without writing CUE.
type Numbers struct {
	Region, Model           string
	Deadline                time.Duration
	MaxTokens, Burndown     int64
	Input, Output           int64
	Rate                    float64
	TPM, RPM, Daily, Others Quota
}

// Quota is a flag's value: a whole number, "none", or by default UNKNOWN.
type Quota string

// Set implements a flag's value.
func (q *Quota) Set(text string) error {
	if n, err := strconv.ParseUint(text, 10, 63); err == nil {
		text = strconv.FormatUint(n, 10)
	} else if text != "none" {
		return errors.New(`want a whole number, or "none"`)
	}
	*q = Quota(text)
	return nil
}

func (q Quota) String() string { return string(q) }

// Type implements a flag's value.
func (Quota) Type() string { return "N" }

// CUE spells the quota. A typed figure has no evidence behind it, so it is assumed.
func (q Quota) CUE() string {
	switch q {
	case "":
		return `"UNKNOWN"`
	case "none":
		return `"none"`
	}
	return fmt.Sprintf(`{value: %s, source: "assumed"}`, q)
}

// Backoff leaves room for a retry under a short deadline too.
func (n Numbers) Backoff() time.Duration {
	return min((n.Deadline / 15).Round(time.Millisecond), time.Second)
}

// Units is a minute's allocation that guards against a runaway, and leaves the quota to bind first.
func (n Numbers) Units() int64 {
	const roomFor = 30
	reservation := schema.Target{Burndown: n.Burndown}.Units(n.Input, n.MaxTokens)
	tpm, _ := strconv.ParseInt(string(n.TPM), 10, 64)
	return max(roomFor*reservation, int64(2*n.Rate)*reservation, 2*tpm)
}

// Write puts the two files in dir, and returns their paths. It writes nothing if
// either exists, if the charter would not be valid, or if either cannot be written whole.
func (n Numbers) Write(dir string) (charterPath, scriptPath string, err error) {
	charterPath = filepath.Join(dir, "charter.cue")
	scriptPath = filepath.Join(dir, "scripts", "retry.txtar")
	other, _ := schema.Find(dir)
	for _, path := range []string{other, charterPath, scriptPath} {
		if _, err := os.Lstat(path); err == nil {
			return "", "", fmt.Errorf("%s exists already, so nothing was written", path)
		}
	}

	var charter bytes.Buffer
	if err := template.Must(template.New("charter").Parse(charterTemplate)).Execute(&charter, n); err != nil {
		return "", "", err
	}
	_, err = schema.Parse(charterPath, charter.Bytes())
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		return "", "", fmt.Errorf("nothing was written, since %s: %s", problems[0].Field, problems[0].Message)
	}
	made := []string{charterPath, scriptPath}
	for folder := filepath.Dir(scriptPath); isAbsent(folder); folder = filepath.Dir(folder) {
		made = append(made, folder)
	}
	if err := os.MkdirAll(filepath.Dir(scriptPath), 0o777); err != nil {
		return "", "", err
	}
	err = cmp.Or(os.WriteFile(charterPath, charter.Bytes(), 0o666), os.WriteFile(scriptPath, script, 0o666))
	if err != nil {
		// Half a file would stand in the way of the next try.
		for _, path := range made {
			_ = os.Remove(path)
		}
		return "", "", fmt.Errorf("nothing was written: %w", err)
	}
	return charterPath, scriptPath, nil
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, os.ErrNotExist) && path != filepath.Dir(path)
}
