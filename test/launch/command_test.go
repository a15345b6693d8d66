package launch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// commandEnv makes a copy of the test binary run one of commands under Main.
const commandEnv = "LIFEBOAT_LAUNCH_TEST_COMMAND"

var commands = map[string]func(context.Context) error{
	"succeeds": func(context.Context) error { return nil },
	"fails":    func(context.Context) error { return errors.New("no luck") },
	"is interrupted": func(ctx context.Context) error {
		return errors.Join(terminateSelf(ctx), ctx.Err())
	},
	"waits for the signal": terminateSelf,
	"cannot clean up": func(ctx context.Context) error {
		return errors.Join(terminateSelf(ctx), errors.New("a mount is left"))
	},
}

func terminateSelf(ctx context.Context) error {
	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func TestMain(m *testing.M) {
	if run := commands[os.Getenv(commandEnv)]; run != nil {
		Main("tool", run)
	}
	m.Run()
}

func TestACommandSaysHowItEnded(t *testing.T) {
	for _, test := range []struct {
		command    string
		args       []string
		wantCode   int
		wantOutput string
	}{
		{"succeeds", nil, 0, ""},
		{"succeeds", []string{"outage"}, 2, `tool: "outage" is not a flag; --help lists them`},
		{"fails", nil, 1, "tool: no luck"},
		{"is interrupted", nil, 130, "tool: interrupted"},
		{"waits for the signal", nil, 0, ""},
		{"cannot clean up", nil, 1, "tool: a mount is left"},
	} {
		command := exec.CommandContext(t.Context(), os.Args[0], test.args...)
		command.Env = append(os.Environ(), commandEnv+"="+test.command)

		output, err := command.CombinedOutput()

		if code := command.ProcessState.ExitCode(); code != test.wantCode || strings.TrimSpace(string(output)) != test.wantOutput {
			t.Errorf("a command that %s, given %q, exited with %d (%v) and said %q; want %d and %q",
				test.command, test.args, code, err, output, test.wantCode, test.wantOutput)
		}
	}
}

func TestChooseScenarios(t *testing.T) {
	all := []string{"flink-a", "spark", "flink-b"}
	for pattern, want := range map[string][]string{"": all, "^flink": {"flink-a", "flink-b"}, "storm": nil, "(": nil} {
		got, err := ChooseScenarios(pattern, all, func(name string) string { return name })

		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q chose %v with the error %v; want %v, or else an error", pattern, got, err, want)
		}
	}
}
