// A NinjaTrader 8 indicator that appends its chart's trades, and every account, to local files for
// snapshot-aggregator. It only reads: nothing here places, changes or cancels an order.
//
// Each load of the indicator is a "run" with files of its own, numbered as they fill up:
//   RUN.N.trades   time;price;size;side         side is 1 for a buyer, -1 for a seller, or 0
//   RUN.N.status   JSON lines: a heartbeat with the accounts, and executions when they change
// Times are microseconds since 1970, in UTC.

using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using NinjaTrader.Cbi;
using NinjaTrader.Data;

namespace NinjaTrader.NinjaScript.Indicators
{
    public class SnapshotExport : Indicator
    {
        private const long Second = 1000000, Minute = 60 * Second, Hour = 60 * Minute;
        private const int PulseMs = 200, MaxGaps = 64;
        private const int KeptDays = 6; // the prior trading day, also after a long weekend

        // Shared by all charts, and kept when one reloads.
        private static readonly Dictionary<string, Confirmed> confirmed = new Dictionary<string, Confirmed>();
        private static readonly ConditionalWeakTable<object, StrongBox<long>> frontTimes =
            new ConditionalWeakTable<object, StrongBox<long>>();
        private static StrongBox<long> front;

        // Guards what follows. It is never held while a lock of NinjaTrader's is taken.
        private readonly object gate = new object();
        private Journal trades, status;
        private System.Threading.Timer timer;
        private List<long[]> gaps;
        private Dictionary<string, string> written;
        private StrongBox<long> frontTime;
        private string chartFields, lastProvider;
        private long startedAt, beatAt, tidiedAt, pricedAt, gapFrom, lastTrade, historyEnd, historyBuys, historyCount;
        private long historyAtEnd, liveAtEnd; // the trades of each kind that are stamped historyEnd
        private bool isLoading, isStopped, hasOverlap, hasLiveTrade, hasLostPrices, hasLogged;

        public string Folder { get; set; }

        protected override void OnStateChange()
        {
            if (State == State.SetDefaults)
            {
                Name = "SnapshotExport";
                Description = "Writes this chart's trades and your accounts to files for snapshot-aggregator.";
                IsOverlay = true;
                IsSuspendedWhileInactive = false;
                Folder = Path.Combine(
                    Environment.GetFolderPath(Environment.SpecialFolder.LocalApplicationData),
                    "snapshot-aggregator", "ninjatrader");
            }
            else if (State == State.Historical && ChartControl != null) // it is not ready any sooner
                BeginRun();
            else if (State == State.Realtime)
                lock (gate) isLoading = false;
            else if (State == State.Terminated && timer != null)
                EndRun();
        }

        protected override void OnBarUpdate() { }

        protected override void OnMarketData(MarketDataEventArgs tick)
        {
            if (timer == null || tick.MarketDataType != MarketDataType.Last || tick.IsReset || tick.Volume <= 0)
                return;
            long at = Utc(tick.Time);
            int side = tick.Ask > 0 && tick.Price >= tick.Ask ? 1 : tick.Bid > 0 && tick.Price <= tick.Bid ? -1 : 0;
            lock (gate)
            {
                // The reader leaves such a trade out, and says so. Here it must date nothing.
                bool isInFuture = at > Now() + Minute;
                if (isStopped || !isLoading && !isInFuture && !IsAfterHistory(at))
                    return;
                trades.Append(Compose("{0};{1};{2};{3}", at, tick.Price, tick.Volume, side));
                if (isInFuture)
                    return;
                if (isLoading)
                {
                    if (at >= historyEnd)
                        historyAtEnd = at > historyEnd ? 1 : historyAtEnd + 1;
                    historyEnd = Math.Max(historyEnd, at);
                    historyCount++;
                    historyBuys += side > 0 ? 1 : 0;
                }
                else if (!hasLiveTrade)
                {
                    hasLiveTrade = true;
                    if (historyCount == 0)
                        AddGap(0, Math.Min(startedAt, at));
                    else // the provider's history may stop short of the present
                        AddGap(historyEnd + Minute, at - Minute);
                }
                lastTrade = at;
            }
        }

        // History can end inside a burst with one time, whose trades have no ids. They can be told
        // apart, by counting, only if the live trades began before that burst.
        private bool IsAfterHistory(long at)
        {
            hasOverlap |= at < historyEnd && liveAtEnd == 0 && !hasLiveTrade;
            return at > historyEnd || at == historyEnd && ++liveAtEnd > historyAtEnd && hasOverlap;
        }

        private void BeginRun()
        {
            Directory.CreateDirectory(Folder);
            startedAt = pricedAt = gapFrom = Now();
            string run = Path.Combine(Folder, Compose("{0}-", startedAt) + Guid.NewGuid().ToString("N").Substring(0, 8));
            trades = new Journal(run, "trades", 16 << 20);
            status = new Journal(run, "status", 2 << 20);
            gaps = new List<long[]>();
            written = new Dictionary<string, string>();
            frontTime = frontTimes.GetOrCreateValue(ChartControl);
            chartFields = Compose("'symbol':{0},'period':{1},'period_value':{2},'hours':{3}",
                Text(Instrument.FullName), Text(BarsPeriod.BarsPeriodType), BarsPeriod.Value, Text(TradingHours.Name));
            isLoading = true;
            lock (gate) timer = new System.Threading.Timer(Pulse, null, 0, -1);
        }

        private void EndRun()
        {
            lock (gate)
            {
                isStopped = true;
                timer.Dispose();
                try
                {
                    status.TurnPage();
                    status.Append(Compose("{{'type':'closed','at':{0}}}", Now()));
                    status.Dispose();
                    trades.Dispose();
                    status.DeleteFullPages(DateTime.MaxValue);
                    trades.DeleteFullPages(DateTime.MaxValue);
                    Delete(trades.PagePath);
                }
                catch (Exception error) { Report(error); }
            }
        }

        // Runs on a pool thread, where an exception that escaped would end NinjaTrader.
        private void Pulse(object unused)
        {
            try
            {
                NoteIfInFront();
                string provider = PriceProvider(Instrument);
                Confirmed[] accounts = ReadAccounts();
                lock (gate)
                    if (!isStopped)
                        WriteStatus(provider, accounts);
            }
            catch (IOException error)
            {
                lock (gate) isStopped = true; // trades may be lost, so the heartbeat must not go on
                Report(error);
            }
            catch (Exception error) { Report(error); }
            lock (gate)
                if (!isStopped)
                    timer.Change(PulseMs, -1);
        }

        private void NoteIfInFront()
        {
            var chart = ChartControl;
            chart.Dispatcher.InvokeAsync(() =>
            {
                var window = System.Windows.Window.GetWindow(chart);
                if (front != frontTime && chart.IsVisible && window != null && window.IsActive)
                    (front = frontTime).Value = Now();
            });
        }

        private void WriteStatus(string provider, Confirmed[] accounts)
        {
            long now = Now();
            if (provider != null)
            {
                if (hasLostPrices || now - pricedAt > 30 * Second) // or the computer slept
                    AddGap(gapFrom, now);
                pricedAt = now;
                if (!IsSimulated(lastProvider)) // or this run's made-up trades would pass for real
                    lastProvider = provider;
                gapFrom = Math.Min(now, Math.Max(lastTrade, now - Minute)); // a loss is noticed late
            }
            hasLostPrices = provider == null;
            trades.Flush();
            if (trades.IsFull)
                trades.TurnPage();
            if (status.IsFull)
            {
                status.TurnPage();
                written.Clear(); // so that the new page is whole by itself
            }
            foreach (Confirmed account in accounts)
                if (IsNew("executions " + account.Name, account.Executions))
                    status.Append(account.Executions);
            string beat = Compose(
                "{0},'is_loading':{1},'has_prices':{2},'provider':{3},'front_at':{4},'gaps':[{5}],"
                + "'history':{{'end':{6},'trades':{7},'buys':{8},'doubtful':{9}}},'accounts':[{10}]",
                chartFields, isLoading, !hasLostPrices, Text(lastProvider), frontTime.Value,
                string.Join(",", gaps.Select(gap => Compose("[{0},{1}]", gap[0], gap[1]))),
                historyEnd, historyCount, historyBuys, hasOverlap ? 0 : liveAtEnd,
                string.Join(",", accounts.Select(each => Compose("{{{0},'lost_at':{1}}}", each.Fields, each.LostAt))));
            if (IsNew("beat", beat) || Math.Abs(now - beatAt) >= Second)
                status.Append(Compose("{{'type':'beat','version':1,'at':{0},{1}}}", beatAt = now, beat));
            status.Flush();
            status.DeleteFullPages(DateTime.MaxValue);
            if (Math.Abs(now - tidiedAt) > Minute)
            {
                tidiedAt = now;
                trades.DeleteFullPages(DateTime.UtcNow.AddDays(-KeptDays));
                DeleteEndedRuns();
            }
        }

        private bool IsNew(string key, string text)
        {
            string before;
            written.TryGetValue(key, out before);
            return (written[key] = text) != before;
        }

        private void AddGap(long start, long end)
        {
            if (start < end)
                gaps.Add(new[] { start, end });
            if (gaps.Count > MaxGaps)
            {
                gaps[1] = new[] { Math.Min(gaps[0][0], gaps[1][0]), Math.Max(gaps[0][1], gaps[1][1]) };
                gaps.RemoveAt(0);
            }
        }

        // The status goes first: Windows refuses that while its run still has it open.
        private void DeleteEndedRuns()
        {
            var ours = Directory.GetFiles(Folder)
                .Where(path => Regex.IsMatch(Path.GetFileName(path), @"^\d+-[0-9a-f]{8}\.\d+\.(status|trades)$"));
            foreach (var run in ours.GroupBy(path => Path.GetFileName(path).Split('.')[0]))
                if (run.All(path => File.GetLastWriteTimeUtc(path) < DateTime.UtcNow.AddMinutes(-10)))
                    run.OrderBy(path => path.EndsWith("trades")).All(Delete);
        }

        // An account whose connection is gone stays for half a day, as it was last confirmed.
        private static Confirmed[] ReadAccounts()
        {
            long now = Now();
            var current = Copy(Account.All).Select(account => ReadAccount(account, now))
                .Where(account => account != null).ToList();
            lock (confirmed)
            {
                foreach (Confirmed last in confirmed.Values.ToList())
                    if (now - last.At > 12 * Hour)
                        confirmed.Remove(last.Name);
                foreach (Confirmed account in current)
                    confirmed[account.Name] = account;
                return confirmed.Values.Select(last => current.Contains(last) ? last : last.AsLost()).ToArray();
            }
        }

        private static Confirmed ReadAccount(Account account, long now)
        {
            if (!IsConnected(account))
                return null;
            var open = Copy(account.Positions).Where(held => held.MarketPosition != MarketPosition.Flat).ToList();
            var priced = open.Where(held => HasPrice(held.Instrument, account)).ToList();
            long oldestPrice = priced.Select(held => Utc(held.Instrument.MarketData.Last.Time)).DefaultIfEmpty().Min();
            var positions = open.Select(held => Compose(
                "{{'symbol':{0},'quantity':{1},'avg_price':{2},'unrealized_pnl':{3}}}",
                Text(held.Instrument.FullName), Signed(held.Quantity, held.MarketPosition), held.AveragePrice,
                priced.Contains(held) ? held.GetUnrealizedProfitLoss(PerformanceUnit.Currency) : double.NaN));
            var orders = Copy(account.Orders)
                .Where(order => order.OrderState == OrderState.Unknown || !Order.IsTerminalState(order.OrderState))
                .Select(order => Compose(
                    "{{'symbol':{0},'action':{1},'type':{2},'state':{3},'unfilled':{4},'limit':{5},'stop':{6}}}",
                    Text(order.Instrument.FullName), Text(order.OrderAction), Text(order.OrderType),
                    Text(order.OrderState), order.Quantity - order.Filled, order.LimitPrice, order.StopPrice));
            var executions = Copy(account.Executions).Select(done => Compose(
                "{{'id':{0},'at':{1},'symbol':{2},'quantity':{3},'price':{4},'commission':{5},'point_value':{6}}}",
                Text(done.ExecutionId), Utc(done.Time), Text(done.Instrument.FullName),
                Signed(done.Quantity, done.MarketPosition), done.Price, done.Commission,
                done.Instrument.MasterInstrument.PointValue));
            Currency currency = account.Denomination;
            var read = new Confirmed
            {
                Name = account.Name,
                At = now,
                Fields = Compose(
                    "'name':{0},'provider':{1},'connection':{2},'currency':{3},'cash':{4},'realized':{5},'gross':{6},"
                    + "'positions':[{7}],'priced_at':{8},'orders':[{9}]",
                    Text(account.Name), Text(account.Provider), Text(account.Connection.Options.Provider), Text(currency),
                    account.Get(AccountItem.CashValue, currency), account.Get(AccountItem.RealizedProfitLoss, currency),
                    account.Get(AccountItem.GrossRealizedProfitLoss, currency),
                    string.Join(",", positions), oldestPrice, string.Join(",", orders)),
                Executions = Compose("{{'type':'executions','account':{0},'executions':[{1}]}}",
                    Text(account.Name), string.Join(",", executions)),
            };
            return IsConnected(account) ? read : null; // lists emptied by a disconnection are not "flat"
        }

        private static bool IsConnected(Account account)
        {
            Connection connection = account.Connection;
            return connection != null && connection.Status == ConnectionStatus.Connected;
        }

        // Null while the instrument gets no prices.
        private static string PriceProvider(Instrument instrument)
        {
            Connection connection = instrument.GetMarketDataConnection();
            bool isUp = connection != null && connection.PriceStatus == ConnectionStatus.Connected;
            return isUp ? connection.Options.Provider.ToString() : null;
        }

        // A simulated price never values a real position.
        private static bool HasPrice(Instrument instrument, Account account)
        {
            string provider = PriceProvider(instrument);
            if (provider == null || IsSimulated(provider) && !IsSimulated(account.Provider.ToString()))
                return false;
            return instrument.MarketData != null && instrument.MarketData.Last != null;
        }

        private static bool IsSimulated(string provider) { return provider == "Simulator" || provider == "Playback"; }

        private void Report(Exception error)
        {
            if (!hasLogged)
                Log("SnapshotExport: " + error.Message, LogLevel.Error);
            hasLogged = true;
        }

        private static List<T> Copy<T>(IEnumerable<T> shared) { lock (shared) return shared.ToList(); }

        private static int Signed(int quantity, MarketPosition side)
        {
            return side == MarketPosition.Short ? -Math.Abs(quantity) : Math.Abs(quantity);
        }

        private static long Now() { return Micros(DateTime.UtcNow); }

        private static long Micros(DateTime utc) { return (utc.Ticks - new DateTime(1970, 1, 1).Ticks) / 10; }

        // NinjaTrader's times are in the zone that it is set to show.
        private static long Utc(DateTime shown)
        {
            shown = DateTime.SpecifyKind(shown, DateTimeKind.Unspecified);
            return Micros(shown - NinjaTrader.Core.Globals.GeneralOptions.TimeZoneInfo.GetUtcOffset(shown));
        }

        // Formats for any language of Windows. The layout's ' becomes ", and an unset number null.
        private static string Compose(string layout, params object[] values)
        {
            for (int i = 0; i < values.Length; i++)
                if (values[i] is double && !(Math.Abs((double)values[i]) < 1e15))
                    values[i] = "null";
                else if (values[i] is bool)
                    values[i] = (bool)values[i] ? "true" : "false";
            return string.Format(CultureInfo.InvariantCulture, layout.Replace('\'', '"'), values);
        }

        private static string Text(object value)
        {
            return value == null ? "null" : "\"" + Regex.Replace(
                value.ToString(), @"[^ -~]|[""\\]", odd => "\\u" + ((int)odd.Value[0]).ToString("x4")) + "\"";
        }

        private static bool Delete(string path)
        {
            try { File.Delete(path); return true; }
            catch (IOException) { return false; } // it is open; a later try gets it
            catch (UnauthorizedAccessException) { return false; }
        }

        private class Confirmed
        {
            public string Name, Fields, Executions;
            public long At, LostAt;

            public Confirmed AsLost()
            {
                return new Confirmed { Name = Name, Fields = Fields, Executions = Executions, At = At, LostAt = At };
            }
        }

        // Lines in numbered files. A page is complete before the next one exists.
        private class Journal
        {
            private readonly string run, kind;
            private readonly long pageBytes;
            private readonly List<string> fullPages = new List<string>();
            private StreamWriter writer;
            private int page;

            public Journal(string run, string kind, long pageBytes)
            {
                this.run = run;
                this.kind = kind;
                this.pageBytes = pageBytes;
                Open();
            }

            public string PagePath { get { return run + Compose(".{0}.", page) + kind; } }
            public bool IsFull { get { return writer.BaseStream.Position > pageBytes; } }
            public void Append(string line) { writer.Write(line + "\n"); }
            public void Flush() { writer.Flush(); }
            public void Dispose() { writer.Dispose(); }

            public void TurnPage()
            {
                writer.Dispose();
                fullPages.Add(PagePath);
                page++;
                Open();
            }

            public void DeleteFullPages(DateTime writtenBefore)
            {
                while (fullPages.Count > 0 && File.GetLastWriteTimeUtc(fullPages[0]) < writtenBefore && Delete(fullPages[0]))
                    fullPages.RemoveAt(0);
            }

            private void Open()
            {
                writer = new StreamWriter(new FileStream(PagePath, FileMode.Append, FileAccess.Write, FileShare.ReadWrite, 1 << 16));
            }
        }
    }
}
