use jiff::tz::TimeZone;

use super::{Browser, ENTER, HOSTILE};
use crate::{
    harness::wait_for,
    live_page::{ADMIN, NORTH, Network},
};

const STATIONS: &str = "tbody th";

impl Browser {
    fn log_in(network: &Network, token: &str) -> Self {
        let browser = Self::start();
        browser.open(&format!("http://:{token}@{}/", network.server.address_of("serving HTTP")));
        browser
    }

    #[track_caller]
    fn wait_until(&self, selector: &str, holds: impl Fn(&[String]) -> bool) {
        wait_for(|| holds(&self.texts(selector)).then_some(()));
    }

    #[track_caller]
    fn follow(&self, link: &str, then: &str, holds: impl Fn(&[String]) -> bool) {
        self.focus(link);
        self.press([ENTER]);
        self.wait_until(then, holds);
    }
}

/// A year of hours around `level`: higher in winter and at rush hours, with weather of its own.
fn made_up_year(network: &Network, level: u32) -> Vec<u32> {
    let (mut random, mut weather) = (fastrand::Rng::with_seed(level.into()), 0.0);
    let value = |age| {
        let time = TimeZone::UTC.to_datetime(network.hours_ago(age));
        let winter = (f64::from(time.day_of_year() - 15) / 58.1).cos();
        let rush = (f64::from(time.hour() - 8) / 1.91).cos();
        weather = 0.98 * weather + 0.26 * (random.f64() - 0.5);
        (f64::from(level) * (0.35 * winter + 0.2 * rush + weather).exp()) as u32
    };
    (0..366 * 24).rev().map(value).collect()
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_town_is_shown_from_its_first_reading_to_a_stations_details() {
    let network = Network::start(|_| vec!["eu-2008".to_owned(), "eu-2008-alert".to_owned()]);
    let browser = Browser::log_in(&network, ADMIN);
    assert_eq!(browser.texts("h2"), ["Connect a sensor"]);
    browser.inspect("empty");

    let year = |(station, level)| (station, made_up_year(&network, level));
    let dust = [
        ("Foundry Road", 37),
        ("Old Town", 30),
        ("Ring Road", 26),
        ("Market Square", 25),
        ("Harbour", 23),
        ("Riverside", 21),
        ("School Lane", 19),
        ("Hill Park", 13),
    ];
    network.import("PM10", 0, dust.map(year));
    network.import("PM10", 31, [year(("Airfield", 17))]);
    let mut traffic = [("Ring Road", 34), ("Market Square", 22)].map(year);
    traffic[0].1.splice(..6, []);
    traffic[0].1.extend([140, 230, 340, 415, 460, 432]);
    network.import("NO2", 0, traffic);
    network.import("NO2", 0, [("Tram Depot", vec![30; 4])]);
    network.run(&["series", "set", "Tram Depot/NO2/1h", "--unset", "unit"]);
    network.invalidate("Ring Road/NO2/1h", [80, 71], "Calibration with span gas");
    network.invalidate("Ring Road/PM10/1h", [400, 320], "Inlet blocked by ice");
    network.shows("?station=Tram+Depot", "--unit");

    // Nothing is touched: the page must come by the readings itself.
    browser.wait_until("#all b", |count| count == ["10"]);
    browser.wait_until(".reason", |reasons| reasons.iter().any(|it| it.contains("--unit")));
    assert_eq!(browser.texts("tbody tr:first-child :is(th, .alert.badge)"), ["Ring Road", "alert"]);
    browser.inspect("overview");

    browser.follow("tbody a", "h1", |title| title == ["Ring Road"]);
    assert_eq!(browser.texts("h2"), ["Ring Road/NO2/1h", "Ring Road/PM10/1h"]);
    let reasons = browser.texts(".ranges .reason");
    assert_eq!(reasons, ["Calibration with span gas", "Inlet blocked by ice"]);
    // The alert threshold's plot: three hours reach above its line, and no other does.
    let above = "[...all('.plot')[0].querySelectorAll('.over, .within')].filter(it => \
        it.getBoundingClientRect().top < all('.plot line:not(.tick)')[0].getBoundingClientRect().top)";
    let above = browser.eval(&format!("{above}.map(it => it.className.baseVal).join()"));
    assert_eq!(above, "over,over,over");
    browser.inspect("station");

    let address = browser.eval("location.host");
    let loaded = "performance.getEntriesByType('resource').map(it => new URL(it.name).host)";
    assert!(browser.eval(loaded).as_array().unwrap().iter().all(|host| *host == address));

    drop(network);
    browser.wait_until("#trouble", |text| text[0].ends_with("the server does not answer."));
    assert_eq!(browser.eval("all('main.stale .plot').length > 0"), true);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn five_thousand_stations_are_paged_and_filtered() {
    let network = Network::hourly();
    let station = |number: u32| (format!("North {number:04}"), vec![20 + number / 50; 3]);
    network.import("NO2", 0, (0..5_000).map(station).chain([("South".into(), vec![20; 3])]));
    network.shows("", "<b>5001</b>");

    let browser = Browser::log_in(&network, NORTH);
    assert_eq!(browser.texts("#all b, #failed b, #ok b"), ["5000", "950", "4050"]);
    assert_eq!(browser.texts(STATIONS).len(), 100);
    browser.inspect("large");
    browser.follow("#next", ".pages span", |text| text == ["Stations 101 to 200 of 5000"]);

    browser.focus("[name=filter]");
    browser.press("north 4321".chars());
    browser.wait_until(STATIONS, |names| names == ["North 4321"]);
    assert_eq!(browser.texts("tbody td > .badge"), ["failed"]);
    assert_eq!(browser.eval("document.activeElement.name"), "filter");

    browser.focus("[name=norm]");
    browser.press("eu-2008-a".chars());
    browser.wait_until("tbody td > .badge", |states| states == ["ok"]);
    assert_eq!(browser.eval("location.search"), "?filter=north+4321&norm=eu-2008-alert");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn names_reasons_and_filters_stay_text() {
    let network = Network::hourly();
    network.import("NO2", 0, [(HOSTILE, vec![20; 4])]);
    network.shows("", "<b>1</b> station");
    let browser = Browser::log_in(&network, ADMIN);
    browser.focus("[name=filter]");
    browser.press(HOSTILE.chars());
    wait_for(|| browser.eval("location.search").as_str()?.ends_with("amp%3B").then_some(()));
    browser.post("/refresh", serde_json::json!({}));
    assert_eq!(browser.eval("all('[name=filter]')[0].value"), HOSTILE);
    assert_eq!(browser.texts(STATIONS), [HOSTILE]);
    browser.inspect("hostile-overview");

    browser.follow("tbody a", "h1", |title| title == [HOSTILE]);
    network.invalidate(&browser.texts("h2")[0], [2, 1], HOSTILE);
    browser.post("/refresh", serde_json::json!({}));
    assert_eq!(browser.texts(".ranges .reason"), [HOSTILE]);
    assert_eq!(browser.eval("document.title"), format!("{HOSTILE} · exceed"));
    browser.inspect("hostile-station");
}
