package quota_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/clitest"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

func TestGolden(t *testing.T) {
	clitest.RunGolden(t, map[string]clitest.Case{
		"quota":         {Args: "quota -o wide"},
		"quota-json":    {Args: "quota -o json"},
		"quota-partial": {Args: "quota", Denied: []string{"nodes"}},
	})
}

func TestReservationsThatTheStatusDoesNotNameAreCounted(t *testing.T) {
	c, _ := clitest.FakeCluster([]string{"pods"})
	c.ListQuotas = func(context.Context, string) (*v1alpha1.SchedulingQuotaList, error) {
		return &v1alpha1.SchedulingQuotaList{Items: []v1alpha1.SchedulingQuota{{
			ObjectMeta: clitest.Named("flink", "strict"),
			Spec:       v1alpha1.SchedulingQuotaSpec{Hard: clitest.CPUs("9")},
			Status: v1alpha1.SchedulingQuotaStatus{
				Reserved:         clitest.CPUs("3"),
				Reservations:     []v1alpha1.Reservation{{Reserved: clitest.CPUs("1")}},
				MoreReservations: []v1alpha1.ReservationGroup{{Owners: []types.UID{"a", "b"}}},
			},
		}}}, nil
	}
	var out bytes.Buffer

	clitest.Run(t, c, clitest.Now, genericiooptions.IOStreams{Out: &out, ErrOut: &out}, "quota")

	for _, want := range []string{"Room kept for replacements:", "flink/strict: and the reservations of 2 more controllers"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the answer lacks %q:\n%s", want, &out)
		}
	}
}
