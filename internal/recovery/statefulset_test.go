package recovery

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/pkg/verdict"
)

func TestALargeStatefulSetStaysUntilFencedOrOptedIn(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		pods := make([]*corev1.Pod, 250)
		for i := range pods {
			pods[i] = c.addPod(fmt.Sprint("db-", i), ofStatefulSet)
		}

		c.mustPass()
		c.mustPass()
		c.expect(evicted, pods...)
		if held := len(c.events("ForceRemovalHeld")); held != len(pods) {
			c.Errorf("%d pods have %d Events", len(pods), held)
		}

		first, err := c.podFor("ns", pods[0].Name, nil)
		c.must(err)
		metav1.SetMetaDataAnnotation(&first.ObjectMeta, verdict.ForceRemoveAnnotation, "true")
		c.put(first)
		c.mustPass()
		c.expect(gone, first)
		c.expect(evicted, pods[1:]...)

		c.put(downNode("node-0", corev1.Taint{Key: cloudTaint}))
		c.mustPass()
		c.expect(gone, pods...)
	})
}
