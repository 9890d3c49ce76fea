//! Takes pictures of the real console, as SVG. `assets/make-picture` runs this.

use std::fmt::Write;
use std::path::Path;

use vt100::Color;

use crate::support::World;
use crate::support::screen::Screen;

const CELL: (f32, f32) = (8.4, 18.0);
const MARGIN: f32 = 10.0;
/// Text and background of a dark terminal, and of a light one.
const DARK: (&str, &str) = ("#d8dee9", "#14171c");
const LIGHT: (&str, &str) = ("#1c1f24", "#ffffff");

fn colour(colour: Color, default: &str) -> String {
    const BASIC: [u32; 16] = [
        0x000000, 0xcd3131, 0x0dbc79, 0xe5e510, 0x2472c8, 0xbc3fbc, 0x11a8cd, 0xe5e5e5, 0x666666, 0xf14c4c, 0x23d18b,
        0xf5f543, 0x3b8eea, 0xd670d6, 0x29b8db, 0xffffff,
    ];
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [_, red, green, blue] = match colour {
        Color::Default => return default.to_owned(),
        Color::Rgb(red, green, blue) => [0, red, green, blue],
        Color::Idx(index @ 0..16) => BASIC[usize::from(index)].to_be_bytes(),
        Color::Idx(index @ 16..232) => {
            [0, level((index - 16) / 36), level((index - 16) / 6 % 6), level((index - 16) % 6)]
        }
        Color::Idx(index) => [8 + 10 * (index - 232); 4],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn svg(screen: &Screen, (columns, rows): (u16, u16), (text, background): (&str, &str)) -> String {
    let width = f32::from(columns) * CELL.0 + 2.0 * MARGIN;
    let height = f32::from(rows) * CELL.1 + 2.0 * MARGIN;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-size=\"14\" \
         font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\" xml:space=\"preserve\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"{background}\"/>\n"
    );
    let look = |cell: &vt100::Cell| {
        let colours = (colour(cell.fgcolor(), text), colour(cell.bgcolor(), background));
        (if cell.inverse() { (colours.1, colours.0) } else { colours }, cell.bold(), cell.contents().is_ascii())
    };
    for row in 0..rows {
        let cells: Vec<_> = (0..columns).filter_map(|column| screen.cell(row, column)).collect();
        let mut x = MARGIN;
        let y = MARGIN + f32::from(row) * CELL.1;
        for stretch in cells.chunk_by(|a, b| look(a) == look(b)) {
            let ((ink, paper), bold, _) = look(stretch[0]);
            let length = stretch.len() as f32 * CELL.0;
            let words: String =
                stretch.iter().map(|cell| if cell.has_contents() { cell.contents() } else { " " }).collect();
            if paper != background {
                writeln!(
                    svg,
                    r#"<rect x="{x:.1}" y="{y}" width="{:.1}" height="{}" fill="{paper}"/>"#,
                    length + 0.5,
                    CELL.1
                )
                .unwrap();
            }
            if !words.trim().is_empty() {
                let words = words.replace('&', "&amp;").replace('<', "&lt;");
                let weight = if bold { " font-weight=\"bold\"" } else { "" };
                writeln!(
                    svg,
                    r#"<text x="{x:.1}" y="{}" textLength="{length:.1}" fill="{ink}"{weight}>{words}</text>"#,
                    y + 14.0
                )
                .unwrap();
            }
            x += length;
        }
    }
    svg + "</svg>\n"
}

/// A frame arrives in pieces, so this waits for the screen to stand still.
fn settled(screen: &mut Screen) -> &Screen {
    let seen = std::cell::RefCell::new(Vec::new());
    screen.until("a whole frame", |text| {
        seen.borrow_mut().push(text.to_owned());
        seen.borrow().iter().rev().take_while(|earlier| *earlier == text).count() > 3
    })
}

fn demo(world: &World, theme: &str, (columns, rows): (u16, u16)) -> Screen {
    world.write("state/config.toml", format!("[console]\ntheme = \"{theme}\"\n"));
    let mut screen = Screen::open(&world.command("demo"), columns, rows);
    screen.shows("skipped 6 in a row");
    screen
}

#[test]
#[ignore = "writes assets/console.svg"]
fn for_the_readme() {
    let world = World::new();
    let size = (150, 25);
    let mut screen = demo(&world, "dark", size);
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/assets/console.svg"),
        svg(settled(screen.shows("aborts in")), size, DARK),
    )
    .unwrap();
    assert_eq!(screen.press("q").exit_code(), 0);
}

#[test]
#[ignore = "writes pictures to look at into target/tmp"]
fn of_every_view_in_both_sizes_and_each_theme() {
    let steps = [
        ("1", "SESSION", "sessions"),
        ("2", "TIMELINE", "reminders"),
        ("3", "HOLDER", "locks"),
        ("4", "BACKLOG", "watchers"),
        ("5", "WHAT HAPPENED", "events"),
        ("6", "RUNNING", "sources"),
        ("1x", "Terminate run", "confirm"),
        ("n?", "╭ keys", "help"),
    ];
    for (theme, terminal) in [("dark", DARK), ("light", LIGHT), ("colour-blind", DARK)] {
        for size in [(80, 24), (160, 45)] {
            let world = World::new();
            let mut screen = demo(&world, theme, size);
            for (keys, seen, name) in steps {
                let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{theme}-{}-{name}.svg", size.0));
                std::fs::write(file, svg(settled(screen.press(keys).shows(seen)), size, terminal)).unwrap();
            }
            assert_eq!(screen.press("\x03").exit_code(), 0);
        }
    }
}
