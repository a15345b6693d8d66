package yamlfile

import (
	"fmt"
	"os"
)

// Pipe gives data a path that can be read once, for a loader that takes only a path.
// It needs no writable file system.
func Pipe(data []byte) (path string, done func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", nil, err
	}
	go func() {
		_, _ = w.Write(data) // A failure shows as a file that does not parse.
		_ = w.Close()
	}()
	return fmt.Sprintf("/dev/fd/%d", r.Fd()), func() { _ = r.Close() }, nil
}
