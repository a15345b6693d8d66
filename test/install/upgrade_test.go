package install_test

import (
	"context"
	"testing"

	"lifeboat.dev/lifeboat/test/cluster"
)

// releasedVersions each have their manifests/chart and its values.yaml in testdata.
var releasedVersions = []string{"0.1.0", "0.2.0"}

func releasedChart(version string) string { return "testdata/lifeboat-" + version + ".tgz" }

func TestAnUpgradeFromTheReleasedChartCanReuseItsValues(t *testing.T) {
	t.Parallel()
	for _, version := range releasedVersions {
		t.Run(version, func(t *testing.T) { testUpgradeFrom(t, releasedChart(version)) })
	}
}

func testUpgradeFrom(t *testing.T, released string) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "a", "b")
	s.runtime.hang.Store(true) // The released programs are not here to run.
	s.installChart(t, released, "--set=kind=Deployment,admissionPolicies.enabled=true,grafanaDashboard.enabled=true")
	s.waitRollout(t, descheduler, 2)
	s.waitRollout(t, scheduler, 2)
	must(t, s.ApplyYAML(t.Context(), oneCPUQuota))
	s.runtime.hang.Store(false)

	// The tag replaces the pods even while the chart still has the released version.
	s.helm(t, "upgrade", release, chart, "--reuse-values", "--set=image.tag=upgraded")

	for _, half := range []string{descheduler, scheduler} {
		s.waitLeader(t, half, s.waitRollout(t, half, 2))
		s.kubectl(t, "get", "--namespace", namespace, "poddisruptionbudget/"+release+"-"+half)
	}
	s.kubectl(t, "wait", "--namespace", tenant, "--timeout=2m", "schedulingquota/strict", "--for=condition=Enforced")
	must(t, cluster.Eventually(t.Context(), "kubectl lifeboat check to pass", func(ctx context.Context) (bool, error) {
		return true, s.check(ctx)
	}))
	s.runtime.checkNothingDenied(t)
}
