package text

import "testing"

func TestClean(t *testing.T) {
	if got, want := Clean("é \"a\"\n\x1b[2J\u009b\u202e"), `é "a"\n\x1b[2J\u009b\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	if got, want := Shorten("ééééé", 8), "éé..."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
