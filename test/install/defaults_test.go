package install_test

import (
	"context"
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
	program, err := cluster.Program("kubectl-lifeboat")
	if err != nil {
		return err
	}
	_, err = run(ctx, cluster.Command{Path: program, Args: []string{"check", "--kubeconfig", s.Kubeconfig}, Env: []string{"KUBECACHEDIR=" + s.Dir}})
	return err
}
