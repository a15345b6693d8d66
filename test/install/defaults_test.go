package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestDefaultsPassTheCheckFromPlainManifestsAndThenFromTheChart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "a", "b")

	s.kubectl(t, "apply", "--kustomize", kustomize)
	must(t, s.WaitForCRDs(t.Context()))
	must(t, s.ApplyYAML(t.Context(), oneCPUQuota))
	s.waitHealthy(t)
	s.runtime.checkNothingDenied(t)

	s.kubectl(t, "delete", "--cascade=foreground", "--filename", kustomize+"/descheduler.yaml", "--filename", kustomize+"/scheduler.yaml")
	s.checkOnlyQuotasRemain(t)
	wantError(t, s.check(t.Context()), "exited with 1")

	s.helm(t, "install", release, chart, "--take-ownership")
	s.waitHealthy(t)
}

func (s site) waitHealthy(t *testing.T) {
	t.Helper()
	s.waitLeader(t, scheduler, s.waitReplicas(t, scheduler))
	s.makeRunOverdue(t)
	s.kubectl(t, "wait", "--namespace", namespace, "--timeout=2m", "cronjob/"+cronJob, "--for=jsonpath={.status.lastSuccessfulTime}")
	must(t, cluster.Eventually(t.Context(), "kubectl lifeboat check to pass", func(ctx context.Context) (bool, error) {
		return true, s.check(ctx)
	}))
}

func (s site) check(ctx context.Context) error {
	_, err := s.checkOutput(ctx)
	return err
}

func (s site) checkOutput(ctx context.Context) (string, error) {
	program, err := cluster.Program("kubectl-lifeboat")
	if err != nil {
		return "", err
	}
	return run(ctx, cluster.Command{Path: program, Args: []string{"check", "--kubeconfig", s.Kubeconfig}, Env: []string{"KUBECACHEDIR=" + s.Dir}})
}

// waitCheckSays waits until kubectl lifeboat check passes with this text in its answer.
func (s site) waitCheckSays(t *testing.T, text string) {
	t.Helper()
	must(t, cluster.Eventually(t.Context(), "kubectl lifeboat check to say "+text, func(ctx context.Context) (bool, error) {
		output, err := s.checkOutput(ctx)
		if err == nil && !strings.Contains(output, text) {
			err = fmt.Errorf("it says:\n%s", output)
		}
		return true, err
	}))
}
