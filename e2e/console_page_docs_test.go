package e2e

import (
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"
)

func pageOfDocs(r *pageRig) {
	r.must(os.CopyFS(r.dir, os.DirFS("../examples/project")))
	r.write("pipelines/relay.sql", `CREATE PIPELINE relay AS SELECT order_id, amount * 2 AS doubled FROM orders INTO kafka.relayed;
		CREATE STREAM relayed (order_id BIGINT);`)
	r.run(exitDone, "docs")
	ctx, closeTab := chromedp.NewContext(r.browser, chromedp.WithNewWindow(true))
	r.t.Cleanup(closeTab)
	b := &tab{t: r.t, ctx: ctx}
	b.do(chromedp.Navigate("file://" + filepath.Join(r.dir, "site", "index.html")))

	b.sees("#pipeline-relay tr", "order_id BIGINT orders.order_id", "computed from orders.amount")
	// Each box that has an input has an arrow's tip at its left side.
	equal(r.t, b.value(`[...document.querySelectorAll("figure :is(.stream, .table, .view, .pipeline) rect")].filter((box) =>
		![...document.querySelectorAll("path[marker-end]")].some((edge) => {
			const end = edge.getPointAtLength(edge.getTotalLength()), at = box.closest("g").transform.baseVal[0].matrix;
			return Math.abs(end.x + 8 - at.e) < 1 && Math.abs(end.y - at.f - box.height.baseVal.value / 2) < 1;
		})).length`), "0")
	b.fitsAPhone("docs")

	b.useKeys("relayedstream")
	b.await(`location.hash === "#stream-relayed"`)
	b.sees(":target", "Written by relay")
	b.useKeys("relay")
	b.await(`location.hash === "#pipeline-relay"`)
}
