package policy

import (
	"errors"
	"os"

	"lifeboat.dev/lifeboat/internal/yamlfile"
)

// asFile gives data a path, which is all that upstream's loader takes.
// In a container, whose file system is read-only, it is that of a pipe.
func asFile(data []byte) (path string, done func(), err error) {
	file, err := os.CreateTemp("", "lifeboat-policy-")
	if err != nil {
		return yamlfile.Pipe(data)
	}
	done = func() { _ = os.Remove(file.Name()) }
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		done()
		return yamlfile.Pipe(data)
	}
	return file.Name(), done, nil
}
