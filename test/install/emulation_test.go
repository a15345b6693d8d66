package install_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"lifeboat.dev/lifeboat/test/cluster"
)

func TestTheSchedulerEmulatesAnOlderCluster(t *testing.T) {
	for _, test := range []struct {
		flags string
		want  []string
	}{
		{"--kube-version=1.34.3", []string{"--emulated-version=1.34"}},
		{"--kube-version=1.34+", []string{"--emulated-version=1.34"}},
		{"--kube-version=v1.35.2-gke.1", []string{"--emulated-version=1.35"}},
		{"--kube-version=1.36.0", nil},
		{"--kube-version=1.37.0", nil},
		{"--kube-version=1.35.0 --set=scheduler.cmdOptions.emulated-version=1.34", []string{"--emulated-version=1.34"}},
		{"--kube-version=1.35.0 --set=scheduler.cmdOptions.v=3", []string{"--emulated-version=1.35", "--v=3"}},
	} {
		t.Run(test.flags, func(t *testing.T) {
			deployment := find[appsv1.Deployment](t, render(t, strings.Fields(test.flags)...), "Deployment", scheduler)
			want := slices.Concat([]string{"--config=/etc/lifeboat/config.yaml"}, test.want)
			if diff := cmp.Diff(want, deployment.Spec.Template.Spec.Containers[0].Args); diff != "" {
				t.Errorf("arguments (-want +got):\n%s", diff)
			}
		})
	}
}

// Helm takes the version from the cluster when it installs, so this applies what it renders for another.
func TestAnEmulatingSchedulerBindsPodsAndEnforcesAQuota(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addNodes(t, "a")
	must(t, s.CreateNamespace(t.Context(), namespace))

	for _, version := range []string{"1.34", "1.35"} {
		t.Run(version, func(t *testing.T) {
			rendered, err := helm(t, "template", release, chart, "--kube-version="+version+".0", noDescheduler, "--set=scheduler.replicas=1")
			must(t, err)
			must(t, s.ApplyYAML(t.Context(), rendered))
			s.waitEmulating(t, version)
			s.limitToOneCPU(t)

			s.startPod(t, cluster.NewPod(tenant, "first", cluster.WithScheduler(schedulerName)))
			s.waitRefused(t, cluster.NewPod(tenant, "second", cluster.WithScheduler(schedulerName)), "strict")
			s.runtime.checkNothingDenied(t)

			s.kubectl(t, "delete", "pods", "--namespace", tenant, "second", "first")
			s.kubectl(t, "delete", "deployment", "--namespace", namespace, "--cascade=foreground", release+"-"+scheduler)
		})
	}
}

func (s site) waitEmulating(t *testing.T, version string) {
	t.Helper()
	pod := s.waitPods(t, scheduler, 1)[0]
	info := regexp.MustCompile(fmt.Sprintf(`\nversion_info\{.*emulation=%q`, version))
	must(t, cluster.Eventually(t.Context(), "the scheduler to emulate "+version, func(ctx context.Context) (bool, error) {
		metrics, err := fetch(ctx, s.runtime.url(pod.Name, "/metrics"), s.Config.BearerToken)
		return info.MatchString(metrics), err
	}))
}
