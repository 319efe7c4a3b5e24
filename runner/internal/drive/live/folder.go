package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
)

// The files of an exercise's folder.
const (
	resultFile = "result.json"
	stopFile   = "STOP"
	// runLock is held for as long as a process runs the exercise, and guardLock for as long as it may send.
	runLock   = "run.lock"
	guardLock = "guard.lock"

	// poll is how soon a Stop is noticed between sends. Each send looks for itself.
	poll = 10 * time.Millisecond
)

// DefaultFolder is beside the charter, so that the working folder does not decide which caps apply.
func DefaultFolder(charter string) string { return filepath.Join(filepath.Dir(charter), "cutoff-live") }

func writeJSON(path string, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(path, append(data, '\n'))
}

// writeFile leaves either the old content or the new, whenever the process dies.
func writeFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".writing-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	syncFolder(filepath.Dir(path))
	return nil
}

func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close()) // not every system can sync a folder
	}
}

// exists takes a file that cannot be looked for as present.
func exists(folder, name string) bool {
	_, err := os.Lstat(filepath.Join(folder, name))
	return !errors.Is(err, fs.ErrNotExist)
}

func lock(folder, name string) (*flock.Flock, error) {
	l := flock.New(filepath.Join(folder, name))
	locked, err := l.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s: another process is running or stopping this exercise", folder)
	}
	return l, err
}

// ErrNoExercise is what [Stop] and [Lift] say of any other folder.
var ErrNoExercise = errors.New("holds no exercise")

func holdsExercise(folder string) error {
	if !exists(folder, runLock) && !exists(folder, exercise.ManifestFile) {
		return fmt.Errorf("%s %w, so nothing was done: name the folder that cutoff live printed", folder, ErrNoExercise)
	}
	return nil
}

// ErrUnconfirmed means that a Stop is in place, but a process has yet to close its guard.
var ErrUnconfirmed = errors.New("the Stop is in place, but the running exercise has not confirmed it: " +
	"end that process, which loses nothing from its ledger")

// Stop holds the exercise in a folder until [Lift]. When it returns nil, no process
// can send. running says whether one could until then.
func Stop(ctx context.Context, folder string) (running bool, err error) {
	if err := holdsExercise(folder); err != nil {
		return false, err
	}
	guard := flock.New(filepath.Join(folder, guardLock))
	idle, lockErr := guard.TryLock()
	defer func() { err = errors.Join(err, guard.Unlock()) }()
	// An empty file needs no room on a full disk.
	marker, err := os.OpenFile(filepath.Join(folder, stopFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return !idle, fmt.Errorf("nothing was stopped: %w", err)
	}
	syncFolder(folder)
	if err := errors.Join(marker.Close(), lockErr); err != nil || idle {
		return !idle, err
	}
	_, err = guard.TryLockContext(ctx, poll)
	if err != nil && ctx.Err() != nil {
		err = ErrUnconfirmed
	}
	return true, err
}

// Lift removes a Stop, and reports whether there was one. It starts nothing.
func Lift(folder string) (held bool, err error) {
	if err := holdsExercise(folder); err != nil {
		return false, err
	}
	err = os.Remove(filepath.Join(folder, stopFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
