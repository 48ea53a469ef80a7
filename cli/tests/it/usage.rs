use crate::command::{Running, closed_pipe, leveret, run};

#[test]
fn every_command_has_help_with_examples() {
    let help = run(&["--help"], b"").exited(0).stdout;
    assert!(help.contains("Examples:"));

    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|&name| !matches!(name, "" | "help"))
        .collect();
    assert!(commands.contains(&"decode"), "{help}");
    for command in commands {
        let help = run(&[command, "--help"], b"").exited(0).stdout;
        assert!(help.contains("Examples:"), "{help}");
    }
}

#[test]
fn bad_usage_exits_2() {
    for args in [&[][..], &["decoed"], &["decode"], &["decode", "-", "--jsno"]] {
        assert_eq!(run(args, b"").exited(2).said("Usage:").stdout, "");
    }
}

#[test]
fn closed_streams_do_not_change_the_exit_code() {
    for (args, code) in [(&["--help"][..], 0), (&["decode", "missing"], 1), (&["decoed"], 2)] {
        let mut command = leveret(args);
        command.stdout(closed_pipe()).stderr(closed_pipe());
        Running::start(&mut command).finish(b"").exited(code);
    }
}

#[test]
fn an_error_names_its_cause_with_control_characters_escaped() {
    run(&["decode", "no\x1b[2Jfile"], b"").exited(1).said(r"error: cannot open no\u{1b}[2Jfile: ");
}

#[test]
fn each_shell_gets_completions_for_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = run(&["completions", shell], b"").exited(0).stdout;
        assert!(script.contains("federate") && script.contains("until-empty"), "{shell}");
    }
}
