package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/internal/workload"
)

const ownProfile = `
deschedulerPolicy:
  profiles:
    - name: mine
      plugins: {deschedule: {enabled: [RemovePodsFromNotReadyNodes]}}
`

// describe leaves out the chart's own profile, which differs from the program's defaults.
func describe(p *policy.Policy) (profiles []string) {
	for _, o := range p.Outlines() {
		if o.Name != "lost-nodes" {
			profiles = append(profiles, fmt.Sprint(o.Name, " ", o.Fast, o.Scope.Workloads, o.Health.UnansweredAfter))
		}
	}
	return profiles
}

func renderedPolicy(t *testing.T, objects manifest) *policy.Policy {
	p, err := policy.Read("the chart's", strings.NewReader(find[corev1.ConfigMap](t, objects, "ConfigMap", descheduler).Data["policy.yaml"]))
	must(t, err)
	return p
}

func TestFastRecoveryAddsAProfileAndReplacesNone(t *testing.T) {
	objects := render(t, streaming, values(t, ownProfile))

	want := []string{"fast-recovery true [Flink Spark] 10s", "mine false [] 0s"}
	if diff := cmp.Diff(want, describe(renderedPolicy(t, objects))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if len(objects.halves("CronJob")) > 0 || !slices.Contains(objects.halves("Deployment"), descheduler) {
		t.Error("the descheduler is not a Deployment")
	}
}

func TestCheckAndSimulateMakeOfFastRecoveryWhatTheChartDoes(t *testing.T) {
	for _, given := range []string{
		"fastRecovery: {enabled: true}",
		"fastRecovery: {workloads: [Ray]}",
		"kind: CronJob\nfastRecovery: {enabled: true, unansweredAfter: 32s, workloads: [" + strings.Join(workload.Choices(), ", ") + "]}" + ownProfile,
	} {
		path := filepath.Join(t.TempDir(), "values.yaml")
		must(t, os.WriteFile(path, []byte(given), 0o600))
		read, kind, err := policy.ReadFileOrValues(path)
		must(t, err)

		// --reuse-values leaves out what an earlier chart did not have.
		for _, chart := range []string{chart, chartWithReleasedDefaults(t, "0.2.0")} {
			objects := renderChart(t, chart, "--values="+path)
			if diff := cmp.Diff(describe(renderedPolicy(t, objects)), describe(read)); diff != "" || !slices.Contains(objects.halves(kind), descheduler) {
				t.Errorf("%s: read as a %s, and -the chart's +read:\n%s", given, kind, diff)
			}
		}
	}
}
