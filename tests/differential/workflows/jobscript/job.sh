#!/bin/bash
# properties = {properties}
export FROM_SCRIPT=script-${{BASH_VERSINFO:+bash}}
{exec_job}
true
