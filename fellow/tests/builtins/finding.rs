use serde_json::json;

use crate::scratch::{FORMS, Scratch, assert_error, found};

fn project() -> Scratch {
    let files = [
        "b.py",
        "a é.txt",
        ".hidden",
        "debug.log",
        "src/main.PY",
        "src/keep.log",
        "src/x.log",
        "src/deep/z.py",
        "src/deep/generated.py",
        "target/out.py",
        "local.txt",
    ];
    files
        .into_iter()
        .fold(Scratch::new(), |scratch, path| {
            scratch.with(path, "one\n  A Needle.*\n")
        })
        .with(
            ".gitignore",
            "\u{feff}*.log\r\n/target/\r\nsrc/deep/generated.py\r\n",
        )
        .with("src/.gitignore", "!keep.log")
        .with(".git/info/exclude", "local.txt\n")
        .with("image.png", b"needle\0")
}

#[tokio::test]
async fn a_list_is_sorted_and_obeys_gitignore() {
    let scratch = project();
    assert_eq!(
        scratch.call("list_files", json!({ "max_depth": 1 })).await,
        ".gitignore\n.hidden\na é.txt\nb.py\nimage.png\nsrc/\n[INFO] Left out, as ignored by git \
         (name one as the directory to look in it): debug.log, local.txt, target/\n"
    );
    assert_eq!(
        found(scratch.list("src/").await),
        "src/.gitignore\nsrc/deep/\nsrc/deep/z.py\nsrc/keep.log\nsrc/main.PY\n"
    );
    assert_eq!(scratch.list("target").await, "target/out.py\n");
    let named = async |max_depth, pattern| {
        scratch
            .call(
                "list_files",
                json!({ "max_depth": max_depth, "pattern": pattern }),
            )
            .await
    };
    assert_eq!(found(named(2, ".py").await), "b.py\n");
    assert_eq!(found(named(3, ".py").await), "b.py\nsrc/deep/z.py\n");
    assert!(named(3, "*.py").await.contains("leave out the `*`"));
    assert_error(&named(0, "").await, "max_depth");
    assert_error(&scratch.list("nowhere").await, "does not exist");
}

#[tokio::test]
async fn rules_above_the_workspace_count_only_in_a_repository() {
    let scratch = Scratch::new()
        .with("a.log", "")
        .with("../.gitignore", "*.log");
    assert_eq!(scratch.list(".").await, "a.log\n");
    scratch.write("../.git/HEAD", "");
    assert_eq!(found(scratch.list(".").await), "[INFO] No files found.\n");
}

#[tokio::test]
async fn a_search_is_literal_in_any_case_and_skips_what_is_ignored_or_binary() {
    let scratch = project();
    let hits = |paths: &[&str]| -> String {
        paths
            .iter()
            .map(|path| format!("{path}:2: A Needle.*\n"))
            .collect()
    };
    assert_eq!(
        found(scratch.search(".", "nEEdle").await),
        hits(&[
            ".hidden",
            "a é.txt",
            "b.py",
            "src/deep/z.py",
            "src/keep.log",
            "src/main.PY"
        ])
    );
    for extension in ["py", ".py", "*.py"] {
        let arguments = json!({ "directory": "src", "search": ".*", "extension": extension });
        let result = scratch.call("search_files", arguments).await;
        assert_eq!(found(result), hits(&["src/deep/z.py", "src/main.PY"]));
    }
    assert_eq!(
        scratch.search("debug.log", "needle").await,
        hits(&["debug.log"])
    );
    assert_eq!(
        found(scratch.search(".", "N.*e").await),
        "[INFO] No matches found.\n"
    );
    assert_error(&scratch.search(".", "one\n").await, "within one line");
    assert_error(&scratch.search(".", "").await, "search");
}

#[tokio::test]
async fn every_form_of_a_file_is_searched() {
    for form in FORMS {
        let scratch = Scratch::new().with("a", form("Été one\ntwo\nun été"));
        assert_eq!(
            scratch.search(".", "ÉTÉ").await,
            "a:1: Été one\na:3: un été\n"
        );
    }
    let latin = Scratch::new().with("a", b"caf\xe9 noir\n");
    assert_eq!(latin.search(".", "noir").await, "a:1: caf\u{fffd} noir\n");
}

#[tokio::test]
async fn a_long_line_is_cut_around_the_match() {
    let padding = "é".repeat(100_000);
    let scratch = Scratch::new().with("a", format!("{padding} needle {padding}"));
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("a:1: [...]é") && found.ends_with("é[...]\n"),
        "{found}"
    );
    assert!(found.contains("é needle é") && found.len() < 400);
}

#[tokio::test]
async fn cut_results_are_the_true_start_and_say_how_to_go_on() {
    let scratch = Scratch::new().max_output(1000);
    let names: Vec<_> = (0..300).map(|n| format!("file{n:03}")).collect();
    for (n, name) in names.iter().enumerate() {
        // Sizes differ, so that the threads finish out of order.
        scratch.write(name, format!("hit\n{}", "filler\n".repeat(n % 7 * 2000)));
    }
    let hits: String = names
        .iter()
        .map(|name| format!("{name}:1: hit\n"))
        .collect();
    let mut results = vec![(scratch.list(".").await, names.join("\n"))];
    for _ in 0..5 {
        results.push((scratch.search(".", "hit").await, hits.clone()));
    }
    for (result, whole) in results {
        let (shown, note) = result.split_once("[INFO]").unwrap();
        assert!(whole.starts_with(shown) && shown.len() > 680, "{result}");
        assert!(note.contains("For the rest"));
    }
    assert!(
        scratch
            .search("file001", "filler")
            .await
            .contains("There are more matches")
    );
}

#[tokio::test]
async fn a_search_takes_a_regex_and_a_glob() {
    let scratch = Scratch::new();
    for name in ["a.ts", "src/b.ts", "src/deep/c.tsx", "src/d.js"] {
        scratch.write(name, "let Total = 12;\r\ntotal\r\n");
    }
    let search = async |directory, search, glob| {
        let arguments =
            json!({"directory": directory, "search": search, "regex": true, "glob": glob});
        scratch.call("search_files", arguments).await
    };
    assert_eq!(
        search(".", r"total = \d+;$", "a.*").await,
        "a.ts:1: let Total = 12;\n"
    );
    assert_eq!(
        search(".", "(?-i)^total$", "*.ts").await,
        "a.ts:2: total\nsrc/b.ts:2: total\n"
    );
    assert_eq!(
        search(".", "^total", "src/**/*.{ts,tsx}").await,
        "src/b.ts:2: total\nsrc/deep/c.tsx:2: total\n"
    );
    assert_eq!(
        search("src", "^total", "deep/*").await,
        "src/deep/c.tsx:2: total\n"
    );
    for (glob, found) in [
        ("deep/", "src/deep/c.tsx:2: total\n"),
        ("src/deep", "src/deep/c.tsx:2: total\n"),
        ("/*.ts", "a.ts:2: total\n"),
        ("!src", "a.ts:2: total\n"),
    ] {
        assert_eq!(search(".", "^total", glob).await, found, "{glob}");
    }
    assert_error(&search(".", "(", "").await, "the regex is not valid");
    assert_error(&search(".", "a", "{").await, "glob");
}
