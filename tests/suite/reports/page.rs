use std::fs;

use super::{EXAMPLE, Folder};
use crate::harness::run;

fn page(folder: &Folder, file: &str, norm: &str) -> String {
    let path = folder.path("page.html");
    run(&["report", file, "--norm", norm, "--html", &path]).ok();
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_page_ranks_the_stations_and_marks_each_day_that_was_over() {
    let page = page(&Folder::new(), EXAMPLE, "eu-2008");
    let place = |station: &str| page.find(&format!(">{station}</a>")).unwrap();
    assert!(["Foundry Road", "Old Town", "Market Square", "Hill Park"].map(place).is_sorted());
    assert_eq!(page.matches("<figure").count(), 6);
    assert_eq!(page.matches("<title>2024-").count(), 85 + 51 + 24 + 11 + 3 + 1);
    assert!(page.contains("may be exceeded 35 times a year") && page.contains("2008/50/EC"));
    for outside in ["<script", "<link", "src=", "url(", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn a_rule_over_several_years_is_ranked_and_drawn_by_their_mean() {
    let folder = Folder::new();
    let file = folder.write(
        "two.csv",
        "date,station,pm10\n\
        2023-03-01,better,0\n2024-03-01,better,40\n2023-03-01,worse,70\n2024-03-01,worse,10\n",
    );
    let norm = folder.write(
        "norm.toml",
        "name = 'two'\n[[rule]]\npollutant = 'PM10'\n\
        period = 'day'\nlimit = 40\nunit = 'ug/m3'\nstatistic = 'highest'\nyears = 2",
    );
    let page = page(&folder, &file, &norm);
    let order = [">worse</a>", "width=\"57.1%", ">better</a>", "width=\"28.5%"];
    assert!(order.map(|text| page.find(text).unwrap()).is_sorted());
}

#[test]
fn several_years_share_a_scale_and_a_table_of_stations_by_year() {
    let folder = Folder::new();
    let file = folder.write(
        "years.csv",
        "date,station,pm10\n2022-03-01,closed,200\n2023-03-01,kept,30\n\
        2023-03-02,kept,50\n2024-03-01,kept,20\n2024-03-01,opened,100\n",
    );
    let norm = folder.write(
        "norm.toml",
        "name = 'one'\n[[rule]]\npollutant = 'PM10'\n\
        period = 'day'\nlimit = 40\nunit = 'ug/m3'\nstatistic = 'highest'",
    );
    let page = page(&folder, &file, &norm);
    let widths = page.split("<rect y=\"25%\" width=\"").skip(1).map(|it| it.split('"').next());
    assert_eq!(Vec::from_iter(widths.flatten()), ["50.0%", "10.0%", "25.0%", "100.0%"]);
    assert_eq!(page.matches("<line x1=\"20.0%\"").count(), 4);

    let table = page.split("<tbody>").nth(1).unwrap().split("</table>").next().unwrap();
    let text = |html: &str| {
        String::from_iter(html.split('<').filter_map(|it| Some(it.split_once('>')?.1.trim())))
    };
    let rows = table.split("<tr>").skip(1).map(|row| row.replace("<td>", "<td>|"));
    let rows = Vec::from_iter(rows.map(|row| text(&row)));
    assert_eq!(rows, ["opened|||100.00", "kept||50.00|20.00", "closed|200.00||"]);
}

#[test]
fn a_series_with_only_a_yearly_rule_has_a_calendar_too() {
    let folder = Folder::new();
    let page = page(&folder, &folder.hourly("pm2.5", &["30"; 48]), "eu-2008");
    assert!(page.contains("<title>2024-01-02: 30.00 µg/m³</title>"), "{page}");
}

#[test]
fn text_from_files_stays_text() {
    let (folder, markup) = (Folder::new(), "=<x a='1'>&\u{202e}");
    let rows = format!("date,station,pm10\n2024-03-13,{markup},60\n2024-03-14,{markup},60\n");
    let file = folder.write("<x>.csv", rows);
    let norm = folder.write("norm.toml", format!(
        "name = \"{markup}\"\nsource = \"{markup}\"\nnote = \"{markup}\"\n[[rule]]\npollutant = 'PM10'\n\
         period = 'day'\nlimit = 50\nunit = 'ug/m3'\nlabel = \"{markup}\"\nnote = \"{markup}\\u001b\"\n"
    ));
    let page = page(&folder, &file, &norm);
    assert!(!page.contains("<x") && page.contains("=&#60;x a=&#39;1&#39;&#62;&#38;"), "{page}");
    for table in [run(&["report", &file, "--norm", &norm]).ok(), run(&["norms", &norm]).ok()] {
        assert!(!table.contains(['\u{202e}', '\u{1b}']), "{table}");
    }
    let csv = run(&["report", &file, "--norm", &norm, "--format", "csv"]).ok();
    assert!(!csv.contains(",=") && !csv.contains("\n="), "{csv}");
}

#[test]
fn the_page_never_takes_the_place_of_data() {
    let folder = Folder::new();
    let data = folder.write("data.csv", "precious");
    run(&["report", "--norm", "uk", "--html", &data, EXAMPLE]).fails(2, "would replace");
    assert_eq!(fs::read_to_string(data).unwrap(), "precious");
}
