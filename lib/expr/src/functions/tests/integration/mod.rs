mod jvm;
