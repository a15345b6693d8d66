package forecast

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTaintDelays(t *testing.T) {
	const withheld = -1
	for name, test := range map[string]struct {
		inZone, elsewhere, failing int
		want                       time.Duration
	}{
		"one node":                  {5, 5, 1, 0},
		"two of five":               {5, 5, 2, 10 * time.Second},
		"three of five":             {5, 5, 3, withheld},
		"a whole zone":              {5, 5, 5, 40 * time.Second},
		"the whole cluster":         {5, 0, 5, withheld},
		"most of a zone of over 50": {60, 5, 40, 3900 * time.Second},
	} {
		var nodes []*corev1.Node
		for i := range test.inZone + test.elsewhere {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint(i < test.inZone)}}}
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			nodes = append(nodes, node)
		}
		got, comes := taintDelays(countZones(nodes), nodes[:test.failing])["0"]
		if !comes {
			got = withheld
		}
		if got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
