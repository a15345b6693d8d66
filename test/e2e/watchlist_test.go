package e2e

import (
	"testing"

	"lifeboat.dev/lifeboat/test/cluster"
)

// Such an API server refuses the watch with which an informer first tries to fill its cache.
func TestOnePassWithAStockPluginWorksWithoutWatchList(t *testing.T) {
	w := newPrivateWorld(t, cluster.Options{
		NoScheduler:            true,
		APIServerFlags:         []string{"--feature-gates=WatchList=false"},
		ControllerManagerFlags: []string{"--controllers=node-lifecycle-controller,serviceaccount-controller"},
	}, 3)
	stranded, old := w.pod("stranded"), w.pod("old", cluster.OnNode(w.nodes[1].Name))
	w.killVictim()

	w.expectExit(0, w.descheduler(w.withStockPlugin()))

	w.expectGone(stranded)
	w.awaitGone(old)
}
