package cluster

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// janitorScript waits for its input to close, which also happens when the
// parent is killed. It tries twice, since a dying etcd may add one more file.
const janitorScript = `read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }`

// tempDir is a directory that goes away even if this program never gets to
// remove it.
type tempDir struct {
	path    string
	janitor *exec.Cmd
	leash   io.Closer
}

func newTempDir() (*tempDir, error) {
	path, err := os.MkdirTemp("", "lifeboat-cluster-")
	if err != nil {
		return nil, err
	}
	janitor := exec.Command("sh", "-c", janitorScript, "janitor", path)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Out of Ctrl-C's reach.
	leash, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &tempDir{path: path, janitor: janitor, leash: leash}, nil
}

func (d *tempDir) remove() error {
	return errors.Join(d.leash.Close(), d.janitor.Wait())
}
