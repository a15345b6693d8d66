package recovery

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"
)

func (c *fakeCluster) expectNeedingFence(series string) {
	c.Helper()
	const name = "lifeboat_pods_needing_fence"
	const help = "Pods on a down node that will not be removed until the node is fenced, whether or not they have been evicted yet."
	if series != "" {
		series = "# HELP " + name + " [ALPHA] " + help + "\n# TYPE " + name + " gauge\n" + name + series + "\n"
	}
	c.must(testutil.GatherAndCompare(legacyregistry.DefaultGatherer, strings.NewReader(series), name))
}

func TestAPodThatWillNeedAFenceIsCountedLongBeforeItIsEvicted(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.rules().EvictAfter = 2 * time.Hour
		c.put(newClaim("ns", corev1.ReadWriteOnce))
		pods := []*corev1.Pod{c.addPod("db", ofStatefulSet), c.addPod("writer", withClaim), c.addPod("web"), c.addPod("precious", optedOut)}

		c.runFor(2 * time.Second)
		c.expect(untouched, pods...)
		c.expectNeedingFence(`{namespace="ns",node="node-0"} 2`)

		c.put(readyNode("node-0"))
		time.Sleep(time.Second)
		c.expectNeedingFence("")
	})
}

func TestARemovalIsRecordedWithThePodsOwnerAndTheTimeSinceTheFailure(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		c.addPod("web")

		c.mustPass()

		c.expectEvent("ForceRemoved", "Pod of ReplicaSet/owner. ")
		for line := range strings.Lines(c.log()) {
			if strings.Contains(line, "pod=") && !strings.Contains(line, `owner="ReplicaSet/owner"`) {
				c.Errorf("this line does not name the owner: %s", line)
			}
		}
		seconds, err := testutil.GetHistogramMetricValue(failureToRemoval.WithLabelValues(c.options.Plan.Profiles[0].Name))
		if c.must(err); seconds < 3600 || seconds > 3602 {
			c.Errorf("the node has been down for an hour, and the histogram has %v s", seconds)
		}
	})
}
