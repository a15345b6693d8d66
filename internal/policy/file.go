package policy

import (
	"errors"
	"fmt"
	"os"
)

// asFile gives data a path, which is all that upstream's loader takes.
func asFile(data []byte) (path string, done func(), err error) {
	file, err := os.CreateTemp("", "lifeboat-policy-")
	if err != nil {
		return asPipe(data)
	}
	done = func() { _ = os.Remove(file.Name()) }
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		done()
		return asPipe(data)
	}
	return file.Name(), done, nil
}

// asPipe serves a container, whose file system is read-only.
func asPipe(data []byte) (path string, done func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", nil, err
	}
	go func() {
		_, _ = w.Write(data) // A failure shows as a policy that does not parse.
		_ = w.Close()
	}()
	return fmt.Sprintf("/dev/fd/%d", r.Fd()), func() { _ = r.Close() }, nil
}
