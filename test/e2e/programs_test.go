package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

// args are arguments of RemovePodsFromNotReadyNodes, as YAML values.
type args map[string]string

// policy writes a policy for this world's nodes, with timers that are up unless
// given. Each of extra is a top-level line.
func (w *world) policy(given args, extra ...string) string {
	w.Helper()
	return w.file("policy.yaml", w.policyText(given, extra...))
}

func (w *world) policyText(given args, extra ...string) string {
	all := args{"evictAfter": "0s", "forceRemoveAfter": "0s", "cooldown": "0s"}
	maps.Copy(all, given)
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		fields = append(fields, key+": "+all[key])
	}
	return fmt.Sprintf(`apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
nodeSelector: %s=%s
%s
profiles:
  - name: test
    pluginConfig:
      - name: DefaultEvictor
        args: {podProtections: {defaultDisabled: [PodsWithLocalStorage]}}
      - name: RemovePodsFromNotReadyNodes
        args: {%s}
    plugins:
      deschedule:
        enabled: [RemovePodsFromNotReadyNodes]
`, corev1.LabelTopologyZone, w.zone, strings.Join(extra, "\n"), strings.Join(fields, ", "))
}

// only limits a policy to this world's current namespace.
func (w *world) only(given args) args {
	limited := args{"namespaces": "{include: [" + w.namespace + "]}"}
	maps.Copy(limited, given)
	return limited
}

func (w *world) file(name, content string) string {
	w.Helper()
	path, err := w.WriteFile(name, []byte(content))
	w.must(err)
	return path
}

// start starts a program, which ends with the test and shows its output if that fails.
func (w *world) start(program string, command cluster.Command) *cluster.Process {
	w.Helper()
	var err error
	command.Path, err = cluster.Program(program)
	w.must(err)
	process, err := w.Exec(command)
	w.must(err)
	w.Cleanup(func() {
		process.Kill()
		if w.Failed() {
			w.Logf("%s %v:\n%s", program, command.Args, process.Tail(25))
		}
	})
	return process
}

// descheduler starts it as the administrator, unless the flags give a --kubeconfig.
func (w *world) descheduler(policy string, flags ...string) *cluster.Process {
	w.Helper()
	return w.start("lifeboat-descheduler", cluster.Command{
		Args: append([]string{"--kubeconfig", w.Kubeconfig, "--policy-config-file", policy, "--secure-port=0"}, flags...),
		Env:  []string{"POD_NAME=lifeboat", "POD_NAMESPACE=" + w.namespace, "POD_UID=" + w.namespace},
	})
}

const longRunning = "--descheduling-interval=5m"

// modes are the flags of the descheduler's two ways to run.
var modes = map[string][]string{"once": nil, "long-running": {longRunning}}

// stop ends a long-running program, after which it can send nothing more.
func (w *world) stop(process *cluster.Process) {
	w.Helper()
	w.must(process.Signal(syscall.SIGTERM))
	w.expectExit(0, process)
}

func (w *world) exitCode(process *cluster.Process) int {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
	defer cancel()
	code, err := process.Wait(ctx)
	w.must(err)
	return code
}

// expectExit returns the output.
func (w *world) expectExit(want int, process *cluster.Process) string {
	w.Helper()
	if code := w.exitCode(process); code != want {
		w.Fatalf("%s exited with %d, want %d", process.Name(), code, want)
	}
	return process.Output()
}

// pass makes one successful pass, and returns its output.
func (w *world) pass(given args, flags ...string) string {
	w.Helper()
	return w.expectExit(0, w.descheduler(w.policy(given), flags...))
}

func (w *world) cli(stdin string, arguments ...string) *cluster.Process {
	w.Helper()
	return w.start("kubectl-lifeboat", cluster.Command{
		Args:  append([]string{"--kubeconfig", w.Kubeconfig, "-n", w.namespace}, arguments...),
		Stdin: strings.NewReader(stdin),
	})
}

func (w *world) status(given args, flags ...string) string {
	w.Helper()
	return w.expectExit(0, w.cli("", append([]string{"status", "--policy-config-file", w.policy(given)}, flags...)...))
}

// proxy returns a proxy, and the flag that leads a program through it.
func (w *world) proxy(hook cluster.Hook) (*cluster.Proxy, string) {
	w.Helper()
	proxy, err := w.StartProxy(w.Kubeconfig)
	w.must(err)
	w.Cleanup(proxy.Close)
	proxy.SetHook(hook)
	return proxy, "--kubeconfig=" + proxy.Kubeconfig
}

// podWrites are the requests that would change a pod.
func podWrites(proxy *cluster.Proxy) []cluster.Request {
	return slices.DeleteFunc(proxy.Requests(), func(r cluster.Request) bool { return !r.IsWrite() || r.Resource != "pods" })
}

// writesTo are the requests that would change one pod.
func writesTo(proxy *cluster.Proxy, pod *corev1.Pod) []cluster.Request {
	return slices.DeleteFunc(podWrites(proxy), func(r cluster.Request) bool { return r.Namespace != pod.Namespace || r.Name != pod.Name })
}

// endpoint is a program's HTTPS port on loopback.
type endpoint int

func (w *world) endpoint() (endpoint, []string) {
	w.Helper()
	port, err := cluster.FreePort()
	w.must(err)
	return endpoint(port), []string{"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port)}
}

// awaitServed waits until a path's answer has all the parts.
func (w *world) awaitServed(e endpoint, path string, parts ...string) {
	w.Helper()
	// The certificate is self-signed.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	w.must(cluster.Await(w.ctx, path, func(context.Context) (bool, error) {
		response, err := client.Get(fmt.Sprintf("https://127.0.0.1:%d%s", e, path))
		if err != nil {
			return false, err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		for _, part := range parts {
			if err == nil && !strings.Contains(string(body), part) {
				return false, fmt.Errorf("no %q", part)
			}
		}
		return err == nil, err
	}))
}
