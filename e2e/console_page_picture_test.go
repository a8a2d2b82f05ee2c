package e2e

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var picture = flag.Bool("picture", false, "make docs/images/console.png anew, which takes a minute")

const picturedSQL = `
CREATE STREAM orders (ts TIMESTAMP, user_id BIGINT, status STRING, amount DECIMAL(10, 2), WATERMARK FOR ts AS ts - INTERVAL 2 SECONDS);
CREATE TABLE users (user_id BIGINT, country STRING, PRIMARY KEY (user_id));
CREATE PIPELINE sales AS
WITH placed AS (SELECT ts, amount, country FROM orders LEFT JOIN users ON user_id WHERE status <> 'test')
SELECT * FROM placed INTO clickhouse.orders,
SELECT window_start, country, sum(amount) AS revenue FROM TUMBLE(placed, ts, INTERVAL 10 SECONDS)
GROUP BY window_start, window_end, country INTO clickhouse.revenue;`

func TestConsolePicture(t *testing.T) {
	if !*picture {
		t.Skip("only with -picture")
	}
	w := newWorkspace(t)
	w.useClickHouse()
	broker, s := w.ownKafka("orders", "users"), w.serve()
	for id := range 2000 {
		w.produce(broker, "users", 0, fmt.Sprintf(`{"user_id":%d,"country":%q}`, id, []string{"DE", "FR", "JP", "US", "BR"}[id%5]))
	}
	s.post(picturedSQL, http.StatusOK)
	b := openTab(startChromium(t), t, s.url)
	ticker, began := time.NewTicker(100*time.Millisecond), time.Now()
	defer ticker.Stop()
	for now := began; now.Sub(began) < time.Minute; now = <-ticker.C {
		var orders []string
		for range 120 + int(40*math.Sin(now.Sub(began).Seconds()/8)) {
			status := "paid"
			if rand.N(12) == 0 {
				status = "test"
			}
			orders = append(orders, fmt.Sprintf(`{"ts":%d,"user_id":%d,"status":%q,"amount":%d.50}`, now.UnixMilli(), rand.N(2020), status, rand.N(90)))
		}
		w.produce(broker, "orders", 0, orders...)
	}
	b.do(chromedp.EmulateViewport(1366, 960))
	b.press("sales")
	b.sees(countsCard, "clickhouse.revenue")
	b.save("../docs/images/console.png", chromedp.CaptureScreenshot())
}
