package convert

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestHeadroomIsRoundedUp(t *testing.T) {
	for _, tc := range []struct {
		name        corev1.ResourceName
		headroom    headroomPercent
		limit, want string
	}{
		{"requests.cpu", 50, "1", "1500m"},
		{"limits.cpu", 1, "1m", "2m"},
		{"count/pods", 1, "3", "4"},
		{"requests.nvidia.com/gpu", 50, "1", "2"},
		{"memory", 10, "1Gi", "1127Mi"},
		{"memory", 50, "1Ki", "1536"},
		{"memory", 10, "1G", "1100M"},
		{"memory", maxHeadroom, "1E", "101E"},
	} {
		if got := tc.headroom.addTo(tc.name, resource.MustParse(tc.limit)); got.String() != tc.want {
			t.Errorf("%s of %s with %d%% is %s, want %s", tc.name, tc.limit, tc.headroom, got.String(), tc.want)
		}
	}
}
